#pragma once

#include <sys/types.h>

#include <array>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace starling::launch {

using Words = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;

/// Throws the Error for a system call that has just failed.
[[noreturn]] void fail_to(const std::string& what);

/// An open file, pipe or socket.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

/// Two sockets joined to each other.
std::array<Descriptor, 2> socket_pair();
/// A nameless file in the temporary folder, to catch a process's output.
Descriptor scratch_file();
/// The whole of such a file.
std::string contents_of(const Descriptor& file);

/// A private folder that is removed with all that is in it.
class ScratchFolder {
 public:
  explicit ScratchFolder(const std::filesystem::path& parent);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

struct Spawn {
  Words words;
  Environment environment;  ///< On top of this process's. An empty value removes a variable.
  /// What become its descriptors 0, 1, 2 and so on. -1 is /dev/null.
  std::vector<int> streams{-1, 1, 2};
  bool own_session = false;  ///< Out of reach of the terminal's Ctrl-C.
  bool outlives_parent = false;
  std::vector<int> blocked_signals;
};

/// The process has no signal ignored. It exits with 127 if the program cannot be run.
pid_t start_process(const Spawn& spawn);

/// How a process ended: its exit status, or minus the signal that killed it.
int ending_of(int wait_status);
int wait_for(pid_t process);
/// The same as a shell gives it.
inline int exit_status(int ending) {
  return ending < 0 ? 128 - ending : ending;
}

/// What a short command prints, on either stream.
std::string output_of(const Words& words, const Environment& environment = {});

/// Takes signals out of their handlers and makes them readable from a descriptor.
class Signals {
 public:
  explicit Signals(const std::vector<int>& numbers);

  int descriptor() const { return descriptor_.get(); }
  std::optional<int> take();

 private:
  Descriptor descriptor_;
};

/// Whether the process has been stopped by a signal.
bool is_stopped(pid_t process);
/// The children of this process, including those that it has adopted.
std::vector<pid_t> child_processes();

std::string own_program();
/// The file that `name` is in the PATH, or an empty string.
std::string find_in_path(const std::string& name);
bool is_program(const std::string& path);
/// The value of an environment variable, which is empty if it is not set.
std::string variable(const char* name);
/// The first line of a small file, such as one under /sys. It is empty if there is no such file.
std::string first_line(const std::filesystem::path& path);

/// One word for a POSIX shell, whatever is in it.
std::string shell_quoted(const std::string& text);

}  // namespace starling::launch
