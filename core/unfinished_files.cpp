#include "core/unfinished_files.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>

#include "core/output_file.hpp"

namespace starling {
namespace {

// Atomics in a fixed array, because a signal handler reads them. Threads take the mutex too.
std::array<std::atomic<const char*>, 32> unfinished;
std::mutex mutex;

void replace(const char* before, const char* after) {
  const std::scoped_lock lock(mutex);
  const auto slot = std::ranges::find(unfinished, before, [](auto& path) { return path.load(); });
  if (slot != unfinished.end()) *slot = after;
}

void unlink_all() {
  for (auto& slot : unfinished) {
    if (const char* path = slot.load()) unlink(path);
  }
}

extern "C" void unlink_all_and_end(int signal) {
  unlink_all();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void note_unfinished_file(const char* path) {
  replace(nullptr, path);
}

void forget_unfinished_file(const char* path) {
  replace(path, nullptr);
}

void remove_unfinished_files() {
  const std::scoped_lock lock(mutex);
  unlink_all();
}

void remove_unfinished_files_on_signal() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXCPU}) {
    // A signal that was ignored on entry, as under nohup, stays ignored.
    if (std::signal(signal, unlink_all_and_end) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace starling
