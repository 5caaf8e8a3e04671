#pragma once

#include <cstdint>
#include <span>
#include <string>

#include <starling/view.hpp>

namespace starling {

/// A file of any size, open for reading. Several threads may read from it at once.
class InputFile {
 public:
  /// Throws an InputError if the path is missing, unreadable, empty or not an ordinary file.
  explicit InputFile(std::string path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::string& path() const { return path_; }
  Index size() const { return size_; }
  int descriptor() const { return descriptor_; }

  /// Fills `bytes` from `offset`. Throws an InputError if the file ends first.
  void read_at(Index offset, std::span<std::byte> bytes) const;
  /// The first `count` bytes, or all of a shorter file: what tells one format from another.
  std::string head(Index count) const;
  /// A checksum of the `length` bytes at every multiple of `step`: by default, of all.
  std::uint64_t checksum(std::uint64_t seed, Index step = 1 << 20, Index length = 1 << 20) const;

 private:
  std::string path_;
  int descriptor_;
  Index size_ = 0;
};

}  // namespace starling
