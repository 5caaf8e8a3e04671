#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <starling/input_file.hpp>

namespace starling {

/// A run of bytes in a file.
struct Extent {
  Index offset = 0;
  Index size = 0;

  Index end() const { return offset + size; }
};

/// Memory that is used again and again, and never cleared.
class Buffer {
 public:
  /// What the buffer held may be lost.
  std::span<std::byte> sized(Index size) {
    bytes_.reshape(1, size);
    return bytes_.values();
  }
  const std::byte* data() const { return bytes_.values().data(); }

 private:
  Grid<std::byte> bytes_;
};

/// The bytes of an image file, or of what stands in for it. Several threads may read at once.
class ByteSource {
 public:
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  virtual ~ByteSource() = default;

  /// The user's name for the image.
  const std::string& path() const { return path_; }
  virtual Index size() const = 0;
  virtual void read_at(Index offset, std::span<std::byte> bytes) const = 0;
  /// The bytes where they lie, if that is in memory, and otherwise a copy in `buffer`.
  virtual std::span<const std::byte> fetch(Extent extent, Buffer& buffer) const;
  /// The open file, or -1 if the bytes are not in one.
  virtual int descriptor() const { return -1; }
  virtual bool is_users_file() const { return false; }
  /// Call it before using what came from `fetch` or through the descriptor.
  virtual void require_unchanged() const {}

  /// Up to `count` bytes from `offset`.
  std::string text_at(Index offset, Index count) const;
  /// Refuses the image if the extent reaches past the end.
  void require(Extent extent) const;
  [[noreturn]] void refuse(const std::string& cause) const { refuse_to_read(path_, cause); }
  [[noreturn]] void refuse_as_damaged(const std::string& detail) const;

 protected:
  explicit ByteSource(std::string path) : path_(std::move(path)) {}

 private:
  std::string path_;
};

class FileSource final : public ByteSource {
 public:
  explicit FileSource(const std::string& path) : ByteSource(path), file_(path) {}

  Index size() const override { return file_.size(); }
  void read_at(Index offset, std::span<std::byte> bytes) const override {
    file_.read_at(offset, bytes);
  }
  std::span<const std::byte> fetch(Extent extent, Buffer& buffer) const override;
  int descriptor() const override { return file_.is_lent() ? -1 : file_.descriptor(); }
  bool is_users_file() const override { return !file_.is_lent(); }
  void require_unchanged() const override { file_.require_unchanged(); }

 private:
  InputFile file_;
};

/// Some extents of a file, each known by its offset in the whole.
class Excerpt final : public ByteSource {
 public:
  /// Packs the extents, which may overlap and come in any order, into one message.
  static Bytes cut(const ByteSource& source, std::vector<Extent> extents);

  explicit Excerpt(std::string path, Bytes packed = {});
  void assign(Bytes packed);

  std::optional<std::span<const std::byte>> find(Extent extent) const;
  Index size() const override { return file_size_; }
  void read_at(Index offset, std::span<std::byte> bytes) const override;
  std::span<const std::byte> fetch(Extent extent, Buffer& buffer) const override;

 private:
  Bytes packed_;
  Index file_size_ = 0;
  std::vector<Extent> extents_;
  std::vector<const std::byte*> contents_;
};

/// Notes what a library reads from a file, so that it can do the same on a rank without the file.
/// For one thread.
class Recorder final : public ByteSource {
 public:
  explicit Recorder(const ByteSource& source) : ByteSource(source.path()), source_(source) {}

  Index size() const override { return source_.size(); }
  void read_at(Index offset, std::span<std::byte> bytes) const override {
    source_.read_at(offset, bytes);
    note({offset, std::ssize(bytes)});
  }
  void note(Extent extent) const { extents_.push_back(extent); }
  Bytes excerpt() const { return Excerpt::cut(source_, extents_); }

 private:
  const ByteSource& source_;
  mutable std::vector<Extent> extents_;
};

/// What an image is unpacked into: memory while it is small, then a temporary file with no name.
class Scratch final : public ByteSource {
 public:
  /// Refuses at once if the disk has no room for `expected_size`.
  Scratch(std::string path, Index expected_size, Index most_in_memory = Index{16} << 20);
  /// Shows bytes that are already in memory, and takes no more.
  Scratch(std::string path, std::span<const std::byte> lent);
  ~Scratch() override;

  Extent append(std::span<const std::byte> bytes);

  Index size() const override { return size_; }
  void read_at(Index offset, std::span<std::byte> bytes) const override;
  std::span<const std::byte> fetch(Extent extent, Buffer& buffer) const override;
  int descriptor() const override { return descriptor_; }

 private:
  const std::byte* data() const { return lent_ != nullptr ? lent_ : memory_.data(); }
  void move_to_disk();
  void write(std::span<const std::byte> bytes) const;
  [[noreturn]] void fail(const std::string& cause) const;

  std::string folder_;
  Index most_in_memory_ = 0;
  Bytes memory_;
  const std::byte* lent_ = nullptr;
  int descriptor_ = -1;
  Index size_ = 0;
};

}  // namespace starling
