#include "core/output_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <system_error>

namespace starling {
namespace {

namespace fs = std::filesystem;

// Atomics in a fixed array, because a signal handler reads them.
std::array<std::atomic<const char*>, 32> unfinished;
std::atomic<int> files_opened;

void replace_unfinished(const char* before, const char* after) {
  for (auto& slot : unfinished) {
    const char* expected = before;
    if (slot.compare_exchange_strong(expected, after)) return;
  }
}

extern "C" void remove_unfinished(int signal) {
  for (auto& slot : unfinished) {
    if (const char* path = slot.load()) unlink(path);
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

std::string cause() {
  return errno != 0 ? std::generic_category().message(errno) : "the write failed";
}

fs::path resolved(const std::string& path) {
  std::error_code error;
  const fs::path result = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? fs::path(path) : result;
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)), target_(resolved(path_)) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path_, ignored);
  if (fs::is_directory(status) || !fs::path(path_).has_filename()) {
    throw InputError(fmt::format("cannot write {}: it is a folder; give a file name", path_));
  }
  is_stream_ = fs::is_other(status);
  const fs::path folder = is_stream_ ? fs::temp_directory_path() : fs::path(target_).parent_path();
  const bool protected_file = fs::exists(status) && access(path_.c_str(), W_OK) != 0;
  while (!protected_file && descriptor_ < 0) {
    temporary_ =
        folder / fmt::format(".starling-{}-{}{}", getpid(), files_opened++, extension_of(path_));
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ < 0 && errno != EEXIST) break;
  }
  if (descriptor_ < 0) {
    if (errno == ENOSPC || errno == EDQUOT) fail();
    throw InputError(fmt::format("cannot write {}: {}", path_,
                                 errno == ENOENT ? "its folder does not exist" : cause()));
  }
  replace_unfinished(nullptr, temporary_.c_str());
  if (fs::is_regular_file(status)) fs::permissions(temporary_, status.permissions(), ignored);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  unlink(temporary_.c_str());
  replace_unfinished(temporary_.c_str(), nullptr);
}

void OutputFile::write(std::span<const std::byte> bytes) {
  write_at(size_, bytes);
}

void OutputFile::write_at(Index offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail();
    bytes = bytes.subspan(written);
    offset += written;
  }
  size_ = std::max(size_, offset);
}

void OutputFile::sync() {
  if (fsync(descriptor_) != 0) fail();
}

void OutputFile::commit() {
  if (close(std::exchange(descriptor_, -1)) != 0) fail();
  if (is_stream_) {
    std::ifstream contents(temporary_, std::ios::binary);
    std::ofstream stream(path_, std::ios::binary);
    if (contents.peek() != EOF && !(stream << contents.rdbuf()).flush()) fail();
  } else if (rename(temporary_.c_str(), target_.c_str()) != 0) {
    fail();
  }
}

void OutputFile::fail() const {
  throw Error(fmt::format("cannot write {}: {}", path_, cause()));
}

std::string extension_of(const std::string& path) {
  std::string extension = fs::path(path).extension();
  for (char& letter : extension) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return extension;
}

void require_distinct(const std::string& output, const std::string& other) {
  std::error_code ignored;
  if (output.empty() || other.empty() || fs::is_other(output, ignored)) return;
  if (resolved(output) == resolved(other)) {
    throw InputError(
        fmt::format("cannot write {}: this run also uses that file; choose another name", output));
  }
}

void remove_unfinished_files_on_signal() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // A signal that was ignored on entry, as under nohup, stays ignored.
    if (std::signal(signal, remove_unfinished) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace starling
