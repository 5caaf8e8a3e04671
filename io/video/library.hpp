#pragma once

#include <functional>
#include <stdexcept>

#include <starling/io/video.hpp>

// What the module `video` offers. Its source is in ffmpeg/.

namespace starling {

/// What a journal keeps of one coded frame beside its bytes. Times are counted in frames. Nothing
/// reads them, but checkpoints hold this struct as it lies in memory.
struct VideoPacket {
  Index shown_at = 0;
  Index decoded_at = 0;
  Index is_key = 0;
};

/// A failure to write. Faults of the input are InputErrors.
struct FfmpegError : std::runtime_error {
  FfmpegError(const std::string& words, int cause) : runtime_error(words), error_number(cause) {}
  int error_number;  ///< As `errno`, or 0 for a cause of FFmpeg's own.
};

class VideoDecoder {
 public:
  virtual ~VideoDecoder() = default;
  virtual const VideoInfo& info() const = 0;
  virtual std::optional<FrameTime> read(View<std::byte> frame) = 0;
};

class VideoEncoder {
 public:
  struct Request {
    std::string path;  ///< Its extension chooses the container.
    ImageInfo picture;
    VideoCodec codec = VideoCodec::h264;
    /// Null for a silent video of `frames_per_second`.
    const VideoDecoder* original = nullptr;
    int frames_per_second = 0;
    /// Sees each new packet.
    std::function<void(const VideoPacket&, std::span<const std::byte>)> witness;
  };

  virtual ~VideoEncoder() = default;
  /// May be asked before `open`, which is what takes the memory.
  virtual Index memory_bytes() const = 0;
  virtual void open() = 0;
  virtual const std::vector<std::string>& sound_left_out() const = 0;
  virtual void append(View<const std::byte> frame, FrameTime time) = 0;
  /// Whether every frame so far has become a packet, and no later one depends on them.
  virtual bool at_break() const = 0;
  /// In place of a frame before a break: the packet that an earlier encoder made of it. Returns
  /// false if that encoder coded it in another way.
  virtual bool replay(const VideoPacket& packet, std::span<const std::byte> bytes,
                      FrameTime time) = 0;
  virtual void finish() = 0;
};

}  // namespace starling

// The caller owns the results.
extern "C" starling::VideoDecoder* starling_video_decoder(const std::string& path,
                                                          starling::VideoRequest request);
extern "C" starling::VideoEncoder* starling_video_encoder(
    const starling::VideoEncoder::Request& request);
