#include "runtime/console.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <thread>

#include "cluster/events.hpp"
#include "cluster/launcher.hpp"
#include "cluster/session.hpp"
#include "runtime/progress_line.hpp"
#include "runtime/supervision.hpp"

namespace starling {
namespace {

/// The path of a launcher's standard stream, if that is a terminal.
std::string terminal_of(const Launcher& launcher, int stream) {
  std::error_code hidden;
  const std::string path = std::filesystem::read_symlink(
      fmt::format("/proc/{}/fd/{}", launcher.process, stream), hidden);
  return path.starts_with("/dev/pts/") || path.starts_with("/dev/tty") ? path : "";
}

/// The terminal on which a person would see the bar, if there is one.
std::optional<Console::Terminal> find_terminal() {
  Console::Terminal terminal;
  std::string path = "/proc/self/fd/2";
  if (isatty(STDERR_FILENO) != 1) {
    // Under a launcher, standard error is a pipe, and it is the launcher's own that counts.
    std::error_code hidden;
    if (!under_launcher() || !std::filesystem::is_fifo(path, hidden)) return std::nullopt;
    const Launcher launcher = find_launcher().value_or(Launcher{getppid()});
    terminal.is_relayed = true;
    // A launcher on another host cannot be asked, and is taken to be watched.
    if (launcher.is_daemon) return terminal;
    path = terminal_of(launcher, STDERR_FILENO);
    if (path.empty()) return std::nullopt;
  }
  const int descriptor = open(path.c_str(), O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return terminal;
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) terminal.columns = size.ws_col;
  // A launcher may hold text back until its line ends, so the bar goes straight to the terminal.
  if (std::FILE* direct = terminal.is_relayed ? fdopen(descriptor, "w") : nullptr) {
    std::setvbuf(direct, nullptr, _IONBF, 0);
    return Console::Terminal{terminal.columns, direct};
  }
  close(descriptor);
  return terminal;
}

}  // namespace

std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return text;
}

bool has_keyboard() {
  if (isatty(STDIN_FILENO) == 1) return true;
  const std::optional<Launcher> launcher = under_launcher() ? find_launcher() : std::nullopt;
  return launcher && !terminal_of(*launcher, STDIN_FILENO).empty();
}

Console::~Console() {
  if (terminal_ && terminal_->stream != stderr) std::fclose(terminal_->stream);
}

void Console::print(const std::string& text, std::FILE* stream) {
  clear_bar();
  if (std::fputs(text.c_str(), stream) == EOF || std::fflush(stream) == EOF) {
    throw Error("cannot write to standard output: " + std::generic_category().message(errno));
  }
}

void Console::stream(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  if (!streams_ && is_supervised()) {
    announce(Streaming{});
    std::this_thread::sleep_for(std::chrono::milliseconds(100));  // until `launch` has heard
  }
  print(text, stdout);
  streams_ = true;
  if (!text.empty()) is_within_line_ = text.back() != '\n';
}

void Console::tell(std::string_view kind, std::string message) {
  const std::scoped_lock lock(mutex_);
  clear_bar();
  if (std::exchange(is_within_line_, false)) {
    std::fputc('\n', stdout);
    std::fflush(stdout);
  }
  message = printable(std::move(message));  // It may quote file names and contents.
  if (!kind.empty()) message = fmt::format("{}: {}: {}", program_, kind, message);
  std::fputs((message + '\n').c_str(), stderr);
}

void Console::show(const Progress::State& state) {
  const std::scoped_lock lock(mutex_);
  if (streams_ || (state.seconds_spent < seconds_before_bar && !bar_drawn_)) return;
  if (!std::exchange(looked_for_terminal_, true)) terminal_ = find_terminal();
  if (!terminal_) return;
  const std::string line = progress_line(state, terminal_->columns);
  // A line that wrapped could not be drawn over.
  std::fputs(fmt::format("\r{}\033[K", line.substr(0, terminal_->columns - 1)).c_str(),
             terminal_->stream);
  bar_drawn_ = true;
}

void Console::clear_bar() {
  const std::scoped_lock lock(mutex_);
  // `launch` leaves the cursor above what it has drawn.
  if (is_supervised() && !streams_ && isatty(STDERR_FILENO) == 1) std::fputs("\r\033[J", stderr);
  if (!std::exchange(bar_drawn_, false)) return;
  std::fputs("\r\033[K", terminal_->stream);
  // A launcher relays the two streams apart, and a result must not overtake this.
  if (terminal_->is_relayed) std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

}  // namespace starling
