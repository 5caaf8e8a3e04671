#pragma once

#include "io/video.hpp"

namespace starling {

/// What the module `video` offers. Every path is absolute, so that FFmpeg cannot take it for a URL.
class VideoLibrary {
 public:
  class Decoder {
   public:
    virtual ~Decoder() = default;
    virtual VideoInfo info() const = 0;
    virtual bool read(View<std::uint8_t> frame) = 0;
  };

  /// Its destructor completes the file.
  class Encoder {
   public:
    virtual ~Encoder() = default;
    virtual void append(View<const std::uint8_t> frame) = 0;
  };

  virtual ~VideoLibrary() = default;

  /// These two return null on failure.
  virtual std::unique_ptr<Decoder> decoder(const std::string& path) const = 0;
  virtual std::unique_ptr<Encoder> encoder(const std::string& path, const char* fourcc,
                                           const VideoInfo& info) const = 0;
  /// Counts without decoding.
  virtual Index stored_frames(const std::string& path) const = 0;
};

}  // namespace starling
