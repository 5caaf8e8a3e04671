#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "core/output_file.hpp"

namespace starling {

struct VideoInfo {
  Index width = 0;
  Index height = 0;
  double frames_per_second = 30;
  std::int32_t channels = 3;  ///< 1 grey or 3 RGB, one byte each. A reader gives RGB.
};

/// Whether the extension is one that a VideoWriter takes: .mp4, .mov, .mkv or .avi.
bool is_video_name(const std::string& path);

/// Whether the file starts as one of the usual video containers does.
bool is_video_file(const std::string& path);

/// The frames of a video, in order. Its sound is not read.
class VideoReader {
 public:
  /// Throws an InputError if the file is not a video, or is cut short.
  explicit VideoReader(const std::string& path);
  ~VideoReader();

  const VideoInfo& info() const;
  /// Counted, not estimated. Some codecs store a few frames that are never shown, so `read` may end
  /// sooner.
  Index most_frames() const;
  /// Fills `frame`, which is `height` by `3 * width`, or returns false after the last one.
  bool read(View<std::uint8_t> frame);
  /// Passes over a frame. It is still decoded, as not every file can be sought in exactly.
  void skip();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// By extension, .mp4 and .mov get H.264, which plays everywhere, and .mkv and .avi lossless FFV1.
enum class VideoCodec { by_extension, h264, mpeg4, mjpeg, ffv1 };

/// An odd width or height grows by one repeated column or row: the encoders take only even ones.
class VideoWriter {
 public:
  /// Throws an InputError at once if the format is unknown or cannot hold the frames.
  VideoWriter(OutputFile& file, const VideoInfo& info, VideoCodec codec = VideoCodec::by_extension);
  ~VideoWriter();

  /// `frame` is `height` by `channels * width`.
  void append(View<const std::uint8_t> frame);
  /// Completes the file, which the caller then commits.
  void finish();

  /// Before the first frame. Copies the packets that `journal` holds into the file, and from then
  /// on adds each new one to it.
  void keep_journal(OutputFile& journal);
  /// Whether a writer given the journal as it is now would go on to the same bytes as this one.
  bool at_break() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace starling
