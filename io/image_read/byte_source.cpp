#include "byte_source.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdlib>
#include <system_error>

#include <starling/bytes.hpp>
#include <starling/memory.hpp>

namespace starling {
namespace {

std::vector<Extent> merged(std::vector<Extent> extents) {
  std::ranges::sort(extents, {}, &Extent::offset);
  std::vector<Extent> runs;
  for (const Extent& extent : extents) {
    if (runs.empty() || extent.offset > runs.back().end()) {
      runs.push_back(extent);
    } else {
      runs.back().size = std::max(runs.back().end(), extent.end()) - runs.back().offset;
    }
  }
  return runs;
}

/// On a board /tmp is often memory, and /var/tmp is not.
std::string scratch_folder() {
  const char* chosen = std::getenv("TMPDIR");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

std::string last_system_error() {
  return std::generic_category().message(errno);
}

}  // namespace

std::span<const std::byte> ByteSource::fetch(Extent extent, Buffer& buffer) const {
  const std::span<std::byte> bytes = buffer.sized(extent.size);
  read_at(extent.offset, bytes);
  return bytes;
}

std::string ByteSource::text_at(Index offset, Index count) const {
  std::string text(narrow<std::size_t>(std::clamp<Index>(size() - offset, 0, count)), '\0');
  if (!text.empty()) read_at(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

void ByteSource::require(Extent extent) const {
  if (extent.offset >= 0 && extent.size >= 0 && extent.size <= size() - extent.offset) return;
  refuse(fmt::format(
      "the file is truncated: its header describes more than its {} bytes; copy or download it "
      "again",
      size()));
}

void ByteSource::refuse_as_damaged(const std::string& detail) const {
  require_unchanged();
  refuse(fmt::format("the file is truncated or corrupt ({}); copy or download it again", detail));
}

std::span<const std::byte> FileSource::fetch(Extent extent, Buffer& buffer) const {
  if (const std::byte* bytes = file_.in_memory(extent.offset)) {
    require(extent);
    return {bytes, narrow<std::size_t>(extent.size)};
  }
  const std::span<std::byte> bytes = buffer.sized(extent.size);
  file_.read_unchecked(extent.offset, bytes);
  return bytes;
}

Bytes Excerpt::cut(const ByteSource& source, std::vector<Extent> extents) {
  extents = merged(std::move(extents));
  ByteWriter writer;
  writer.put(source.size());
  writer.put_all(extents);
  Bytes packed = writer.take();
  Index size = std::ssize(packed);
  for (const Extent& extent : extents) size += extent.size;
  std::size_t filled = packed.size();
  packed.resize(narrow<std::size_t>(size));
  for (const Extent& extent : extents) {
    source.read_at(extent.offset, {packed.data() + filled, narrow<std::size_t>(extent.size)});
    filled += narrow<std::size_t>(extent.size);
  }
  return packed;
}

Excerpt::Excerpt(std::string path, Bytes packed) : ByteSource(std::move(path)) {
  assign(std::move(packed));
}

void Excerpt::assign(Bytes packed) {
  packed_ = std::move(packed);
  extents_.clear();
  if (packed_.empty()) return;
  ByteReader reader(packed_);
  file_size_ = reader.get<Index>();
  extents_ = reader.get_all<Extent>();
  contents_.resize(extents_.size());
  const std::byte* end = packed_.data() + packed_.size();
  for (std::size_t index = extents_.size(); index-- > 0;) {
    contents_[index] = end -= extents_[index].size;
  }
}

std::optional<std::span<const std::byte>> Excerpt::find(Extent extent) const {
  const auto after = std::ranges::upper_bound(extents_, extent.offset, {}, &Extent::offset);
  if (after == extents_.begin() || extent.end() > after[-1].end()) return std::nullopt;
  const std::byte* run = contents_[after - extents_.begin() - 1];
  return std::span(run + (extent.offset - after[-1].offset), narrow<std::size_t>(extent.size));
}

void Excerpt::read_at(Index offset, std::span<std::byte> bytes) const {
  Buffer unused;
  std::ranges::copy(fetch({offset, std::ssize(bytes)}, unused), bytes.begin());
}

std::span<const std::byte> Excerpt::fetch(Extent extent, Buffer& /*buffer*/) const {
  if (const auto bytes = find(extent)) return *bytes;
  throw Error(fmt::format("a rank was not sent byte {} of {}", extent.offset, path()));
}

Scratch::Scratch(std::string path, Index expected_size, Index most_in_memory)
    : ByteSource(std::move(path)), folder_(scratch_folder()), most_in_memory_(most_in_memory) {
  if (expected_size <= most_in_memory_) {
    memory_.reserve(narrow<std::size_t>(expected_size));
    return;
  }
  struct statvfs disk {};
  if (statvfs(folder_.c_str(), &disk) != 0) fail(last_system_error());
  const double room = static_cast<double>(disk.f_bavail) * static_cast<double>(disk.f_frsize);
  if (const auto needed = static_cast<double>(expected_size); needed > room) {
    refuse(fmt::format(
        "it must be unpacked to {}, and {} has {} free; set TMPDIR to a folder with room, or save "
        "the image as a TIFF of small strips",
        size_text(needed), folder_, size_text(room)));
  }
  move_to_disk();
}

Scratch::Scratch(std::string path, std::span<const std::byte> lent)
    : ByteSource(std::move(path)), lent_(lent.data()), size_(std::ssize(lent)) {}

Scratch::~Scratch() {
  if (descriptor_ >= 0) close(descriptor_);
}

Extent Scratch::append(std::span<const std::byte> bytes) {
  const Extent extent{size_, std::ssize(bytes)};
  if (descriptor_ < 0 && extent.end() > most_in_memory_) move_to_disk();
  if (descriptor_ < 0) {
    memory_.insert(memory_.end(), bytes.begin(), bytes.end());
  } else {
    write(bytes);
  }
  size_ = extent.end();
  return extent;
}

void Scratch::read_at(Index offset, std::span<std::byte> bytes) const {
  require({offset, std::ssize(bytes)});
  if (descriptor_ < 0) {
    std::copy_n(data() + offset, bytes.size(), bytes.begin());
  } else if (pread(descriptor_, bytes.data(), bytes.size(), offset) != std::ssize(bytes)) {
    fail(last_system_error());
  }
}

std::span<const std::byte> Scratch::fetch(Extent extent, Buffer& buffer) const {
  if (descriptor_ >= 0) return ByteSource::fetch(extent, buffer);
  require(extent);
  return {data() + extent.offset, narrow<std::size_t>(extent.size)};
}

void Scratch::move_to_disk() {
  std::string name = folder_ + "/starling-XXXXXX";
  descriptor_ = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) fail(last_system_error());
  unlink(name.c_str());
  write(std::exchange(memory_, {}));
}

void Scratch::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail(last_system_error());
    if (count > 0) bytes = bytes.subspan(count);
  }
}

void Scratch::fail(const std::string& cause) const {
  throw Error(fmt::format("cannot unpack {} into {}: {}; set TMPDIR to a folder with room", path(),
                          folder_, cause));
}

}  // namespace starling
