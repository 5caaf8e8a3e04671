#include <starling/input_file.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <random>
#include <system_error>

#include <starling/bytes.hpp>

#include "core/lent_files.hpp"

namespace starling {
namespace {

const char* objection_to(const struct stat& status) {
  if (S_ISDIR(status.st_mode)) return "it is a folder, not a file";
  if (!S_ISREG(status.st_mode)) return "it is a pipe or a device; save the data as a file first";
  return status.st_size == 0 ? "the file is empty" : nullptr;
}

}  // namespace

void refuse_to_read(const std::string& path, const std::string& cause) {
  throw InputError(fmt::format("cannot read {}: {}", path, cause));
}

InputFile::InputFile(std::string path, Recorded recorded)
    : path_(std::move(path)), lent_(Loan::input(path_)) {
  if (is_lent()) {
    stamp_.size = lent_->size();
    return;
  }
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status {};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) {
    refuse_to_read(path_, std::generic_category().message(errno));
  }
  try {
    if (const char* objection = objection_to(status)) refuse_to_read(path_, objection);
    stamp_ = FileStamp::of(descriptor_).value_or(FileStamp{});
    if (recorded == Recorded::yes) note_input(path_);
  } catch (...) {
    close(descriptor_);
    throw;
  }
}

InputFile::~InputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

int InputFile::descriptor() const {
  if (descriptor_ < 0) {
    const std::string bytes = head(size());
    const MemoryFile copy(std::as_bytes(std::span(bytes)));
    descriptor_ = open(copy.path().c_str(), O_RDONLY | O_CLOEXEC);
  }
  return descriptor_;
}

const std::byte* InputFile::in_memory(Index offset) const {
  return is_lent() ? lent_->find(offset) : nullptr;
}

void InputFile::require_unchanged() const {
  if (!is_lent()) stamp_.require_unchanged(FileStamp::of(descriptor_), path_);
}

void InputFile::read_at(Index offset, std::span<std::byte> bytes) const {
  read_unchecked(offset, bytes);
  // A write moves the file's times before it alters any byte, so what passes this is all old.
  require_unchanged();
}

void InputFile::read_unchecked(Index offset, std::span<std::byte> bytes) const {
  if (is_lent()) {
    if (offset < 0 || std::ssize(bytes) > size() - offset) refuse_to_read(path_, "it is truncated");
    return lent_->read_at(offset, bytes);
  }
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) refuse_to_read(path_, std::generic_category().message(errno));
    if (count == 0) refuse_to_read(path_, "the file is truncated; copy or download it again");
    bytes = bytes.subspan(count);
    offset += count;
  }
}

std::string InputFile::head(Index count) const {
  std::string bytes(narrow<std::size_t>(std::min(count, size())), '\0');
  read_at(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::uint64_t InputFile::checksum(std::uint64_t seed, Index step, Index length) const {
  Bytes bytes;
  for (Index offset = 0; offset < size(); offset += step) {
    bytes.resize(narrow<std::size_t>(std::min(length, size() - offset)));
    read_at(offset, bytes);
    seed = starling::checksum(bytes, seed);
  }
  return seed;
}

MemoryFile::MemoryFile(std::span<const std::byte> bytes)
    : descriptor_(memfd_create("copy", MFD_CLOEXEC)) {
  if (descriptor_ >= 0 && write(descriptor_, bytes.data(), bytes.size()) == std::ssize(bytes))
    return;
  const std::string cause = std::generic_category().message(errno);
  close(descriptor_);
  throw Error("cannot keep a file in memory: " + cause);
}

MemoryFile::~MemoryFile() {
  close(descriptor_);
}

std::uint64_t fingerprint_of_file(const std::string& path, std::uint64_t seed) try {
  constexpr Index largest_read_whole = 64'000'000;
  constexpr Index samples = 64;
  const InputFile file(path);
  if (file.size() <= largest_read_whole || file.is_lent()) return file.checksum(seed);
  const FileStamp& stamp = file.stamp();
  const std::array marks{stamp.size, stamp.modified[0], stamp.modified[1], stamp.changed[0],
                         stamp.changed[1]};
  return file.checksum(checksum(std::as_bytes(std::span(marks)), seed), file.size() / samples,
                       16 << 10);
} catch (const InputError&) {
  return checksum({}, std::random_device()());
}

}  // namespace starling
