#pragma once

#include "byte_source.hpp"

namespace starling {

/// Part of a file, mapped into memory for the thread that makes it. That spares a copy of pixels
/// which are read once. Where the file is cut short or its disk fails meanwhile, the thread reads
/// zeros instead of dying of SIGBUS, and `check` says so.
class Mapping {
 public:
  /// Stays empty if the source cannot be mapped.
  Mapping(const ByteSource& source, Extent extent);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  /// The extent's first byte, or null.
  const std::byte* data() const { return data_; }
  /// Refuses the image if any of what was read was not the file's.
  void check() const;
  /// Gives back the pages read so far, so that a long mapping does not pile them up.
  void release_pages() const;

 private:
  struct Guard;

  const ByteSource& source_;
  std::span<std::byte> pages_;
  const std::byte* data_ = nullptr;
  Mapping* older_ = nullptr;  // of this thread
  volatile bool faulted_ = false;
};

}  // namespace starling
