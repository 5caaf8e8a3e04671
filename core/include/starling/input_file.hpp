#pragma once

#include <cstdint>
#include <span>
#include <string>

#include <starling/job_files.hpp>
#include <starling/view.hpp>

namespace starling {

struct LentInput;

/// Throws the InputError "cannot read PATH: CAUSE".
[[noreturn]] void refuse_to_read(const std::string& path, const std::string& cause);

/// A file of any size, open for reading. Several threads may read from it at once. From Python, it
/// may be an array that stands in for a file.
class InputFile {
 public:
  /// Throws an InputError if the path is missing, unreadable, empty or not an ordinary file.
  explicit InputFile(std::string path, Recorded recorded = Recorded::yes);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::string& path() const { return path_; }
  Index size() const { return stamp_.size; }
  const FileStamp& stamp() const { return stamp_; }
  /// For a library or a mapping. Call `require_unchanged` before using what was read through it.
  int descriptor() const;
  /// Whether it is no file, so that `descriptor` would have to make a copy of it.
  bool is_lent() const { return lent_ != nullptr; }
  /// The bytes from `offset` to the end, if they lie together in memory. Otherwise null.
  const std::byte* in_memory(Index offset) const;
  /// Throws an InputError if the file has been written to since it was opened.
  void require_unchanged() const;

  /// Fills `bytes` from `offset`. Throws an InputError if the file ends first, or has changed.
  void read_at(Index offset, std::span<std::byte> bytes) const;
  /// The same for many small reads, after which the caller must `require_unchanged`.
  void read_unchecked(Index offset, std::span<std::byte> bytes) const;
  /// The first `count` bytes, or all of a shorter file: what tells one format from another.
  std::string head(Index count) const;
  /// A checksum of the `length` bytes at every multiple of `step`: by default, of all.
  std::uint64_t checksum(std::uint64_t seed, Index step = 1 << 20, Index length = 1 << 20) const;

 private:
  std::string path_;
  const LentInput* lent_;
  mutable int descriptor_ = -1;
  FileStamp stamp_;
};

/// A file that exists only in this rank's memory, with a name by which any reader can open it: for
/// a file that rank 0 has sent.
class MemoryFile {
 public:
  explicit MemoryFile(std::span<const std::byte> bytes);
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile();

  std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }

 private:
  int descriptor_;
};

/// Tells an input file from others, for a checkpoint's fingerprint. Up to 64 MB it is a checksum of
/// every byte. A larger file is known by its size, its times of modification and of change, and
/// 1 MB of samples, as reading it all would take as long as many a job.
///
/// A fingerprint is not taken until the first save. If the file is by then no longer the one that
/// the job has read, the job goes on, and the result matches no later run.
std::uint64_t fingerprint_of_file(const std::string& path, std::uint64_t seed);

}  // namespace starling
