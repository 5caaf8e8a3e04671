#include "launch/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>

#include <starling/error.hpp>
#include <starling/text.hpp>

#include "cluster/launcher.hpp"

namespace starling::launch {
namespace {

namespace fs = std::filesystem;

struct Status {
  char state = '?';
  pid_t parent = 0;
};

Status status_of(const std::string& process) {
  const std::string line = first_line("/proc/" + process + "/stat");  // "PID (NAME) STATE PARENT"
  Status status;
  std::istringstream(line.substr(line.rfind(')') + 1)) >> status.state >> status.parent;
  return status;
}

sigset_t set_of(const std::vector<int>& signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

[[noreturn]] void become(const Spawn& spawn, pid_t parent) {
  if (spawn.own_session) setsid();
  if (!spawn.outlives_parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
  }
  // By way of high numbers, as one stream's number may be another's place.
  std::vector<int> copies;
  for (const int stream : spawn.streams) {
    const int source = stream >= 0 ? stream : open("/dev/null", O_RDWR | O_CLOEXEC);
    copies.push_back(fcntl(source, F_DUPFD_CLOEXEC, 64));
  }
  for (int place = 0; const int copy : copies) dup2(copy, place++);
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  const sigset_t blocked = set_of(spawn.blocked_signals);
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
  for (const auto& [name, value] : spawn.environment) {
    value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
  }
  std::vector<char*> words;
  for (const std::string& word : spawn.words) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  execvp(words[0], words.data());
  const std::string cause = std::generic_category().message(errno);
  std::fputs(fmt::format("starling: error: cannot run {}: {}\n", words[0], cause).c_str(), stderr);
  _exit(127);
}

}  // namespace

void fail_to(const std::string& what) {
  throw Error(fmt::format("cannot {}: {}", what, std::generic_category().message(errno)));
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::array<Descriptor, 2> socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail_to("open a socket");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Descriptor scratch_file() {
  std::string path = fs::temp_directory_path() / "starling-XXXXXX";
  Descriptor file(mkostemp(path.data(), O_CLOEXEC | O_APPEND));
  if (!file) fail_to("make a file in " + fs::temp_directory_path().string());
  unlink(path.c_str());
  return file;
}

std::string contents_of(const Descriptor& file) {
  std::string text;
  std::array<char, 4096> block{};
  ssize_t count = 0;
  while ((count = pread(file.get(), block.data(), block.size(), std::ssize(text))) > 0) {
    text.append(block.data(), count);
  }
  return text;
}

ScratchFolder::ScratchFolder(const fs::path& parent) {
  std::string name = parent / "starling-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) fail_to("make a folder in " + parent.string());
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

pid_t start_process(const Spawn& spawn) {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) fail_to("start " + spawn.words[0]);
  if (child == 0) become(spawn, parent);
  return child;
}

int ending_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? -WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

int wait_for(pid_t process) {
  int status = 0;
  while (waitpid(process, &status, 0) < 0 && errno == EINTR) continue;
  return ending_of(status);
}

std::string output_of(const Words& words, const Environment& environment) {
  const Descriptor output = scratch_file();
  wait_for(start_process(
      {.words = words, .environment = environment, .streams = {-1, output.get(), output.get()}}));
  return contents_of(output);
}

Signals::Signals(const std::vector<int>& numbers) {
  const sigset_t set = set_of(numbers);
  descriptor_ = Descriptor(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!descriptor_) fail_to("listen for signals");
  sigprocmask(SIG_BLOCK, &set, nullptr);
}

std::optional<int> Signals::take() {
  signalfd_siginfo signal{};
  if (read(descriptor_.get(), &signal, sizeof signal) <= 0) return std::nullopt;
  return static_cast<int>(signal.ssi_signo);
}

bool is_stopped(pid_t process) {
  return status_of(std::to_string(process)).state == 'T';
}

std::vector<pid_t> child_processes() {
  std::vector<pid_t> children;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc")) {
    const std::string name = entry.path().filename();
    if (is_digits(name) && status_of(name).parent == getpid()) children.push_back(std::stoi(name));
  }
  return children;
}

std::string own_program() {
  // An upgrade may have replaced the file since this process started.
  const std::string path = fs::read_symlink("/proc/self/exe");
  return path.ends_with(" (deleted)") ? path.substr(0, path.rfind(' ')) : path;
}

bool is_program(const std::string& path) {
  std::error_code absent;
  return fs::is_regular_file(path, absent) && access(path.c_str(), X_OK) == 0;
}

std::string find_in_path(const std::string& name) {
  const std::string folders = variable("PATH") + ":/usr/bin:/bin";
  for (const std::string_view folder : split(folders, ":")) {
    if (!folder.empty() && is_program(fs::path(folder) / name)) return fs::absolute(folder) / name;
  }
  return "";
}

std::string variable(const char* name) {
  return std::string(environment_value(name));
}

std::string first_line(const fs::path& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

std::string shell_quoted(const std::string& text) {
  std::string quoted = "'";
  for (const char letter : text) {
    // The backslash stands outside the quotes for the sake of fish, which reads it inside them.
    quoted +=
        letter == '\'' || letter == '\\' ? fmt::format("'\\{}'", letter) : std::string{letter};
  }
  return quoted + "'";
}

}  // namespace starling::launch
