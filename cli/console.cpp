#include "console.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "cluster/session.hpp"

namespace starling {
namespace {

constexpr double seconds_before_bar = 0.5;
constexpr std::size_t bar_line_width = 79;

/// Under a launcher, standard error is a pipe, so it is the launcher's own that must be a terminal.
/// A launcher on another host cannot be asked, and is taken to be watched.
bool person_is_watching() {
  if (!under_launcher()) return isatty(STDERR_FILENO) == 1;
  for (pid_t process = getppid(); process > 1;) {
    const std::string folder = fmt::format("/proc/{}/", process);
    std::ifstream status(folder + "status");
    std::string word;
    std::string name;
    status >> word >> name;
    if (name.starts_with("mpirun") || name.starts_with("mpiexec") || name == "orterun") {
      std::error_code hidden;
      const std::string target = std::filesystem::read_symlink(folder + "fd/2", hidden);
      return target.starts_with("/dev/pts/") || target.starts_with("/dev/tty");
    }
    while (status >> word && word != "PPid:") continue;
    if (!(status >> process)) break;
  }
  return true;
}

std::string clock_text(double seconds) {
  const Index whole = std::llround(std::ceil(seconds));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

void Console::print(const std::string& text) {
  clear_bar();
  if (std::fputs(text.c_str(), stdout) == EOF || std::fflush(stdout) == EOF) {
    throw Error("cannot write to standard output: " + std::generic_category().message(errno));
  }
}

void Console::tell(std::string_view kind, std::string message) {
  const std::scoped_lock lock(mutex_);
  clear_bar();
  // File names and contents get quoted, and must not act on the terminal.
  std::ranges::replace_if(
      message, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  std::fputs(fmt::format("{}: {}: {}\n", program_, kind, message).c_str(), stderr);
}

void Console::show(const Progress::State& state) {
  const std::scoped_lock lock(mutex_);
  if (state.seconds_spent < seconds_before_bar && !bar_drawn_) return;
  if (!watched_) watched_ = person_is_watching();
  if (!*watched_) return;
  constexpr int cells = 20;
  const std::string filled(static_cast<std::size_t>(state.fraction * cells), '#');
  const std::string line =
      fmt::format("{} [{:<{}}] {:3.0f}% {} left  {}", state.stage, filled, cells,
                  std::floor(100 * state.fraction), clock_text(state.seconds_left), state.detail);
  std::fputs(fmt::format("\r{}\033[K", line.substr(0, bar_line_width)).c_str(), stderr);
  bar_drawn_ = true;
}

void Console::clear_bar() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(bar_drawn_, false)) std::fputs("\r\033[K", stderr);
}

}  // namespace starling
