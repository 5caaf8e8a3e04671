#include <cstdlib>
#include <opencv2/core/utils/logger.hpp>
#include <opencv2/imgproc.hpp>
#include <opencv2/videoio.hpp>

#include "ffmpeg_encoder.hpp"

namespace starling {
namespace {

cv::Mat matrix_of(View<const std::uint8_t> frame, int channels) {
  return {narrow<int>(frame.rows()), narrow<int>(frame.columns() / channels), CV_8UC(channels),
          const_cast<std::uint8_t*>(frame.data()), narrow<std::size_t>(frame.stride())};
}

class Decoder final : public VideoLibrary::Decoder {
 public:
  // The first frame gives the size, because the header's is wrong for some rotated videos.
  explicit Decoder(const std::string& path) : capture_(path, cv::CAP_FFMPEG) {
    // FFmpeg would show any .txt file as a film of a terminal.
    if (capture_.get(cv::CAP_PROP_FOURCC) == cv::VideoWriter::fourcc('a', 'n', 's', 'i')) return;
    // OpenCV 4.6 turns a phone's upright video the wrong way (its bug 22088).
    if constexpr (CV_VERSION_MAJOR == 4 && CV_VERSION_MINOR == 6) {
      upside_down_ = static_cast<int>(capture_.get(cv::CAP_PROP_ORIENTATION_META)) % 180 != 0;
    }
    waiting_ = capture_.read(decoded_);
    info_ = {decoded_.cols, decoded_.rows, capture_.get(cv::CAP_PROP_FPS)};
  }

  VideoInfo info() const override { return info_; }

  bool read(View<std::uint8_t> frame) override {
    if (!std::exchange(waiting_, false) && !capture_.read(decoded_)) return false;
    const cv::Mat rgb = matrix_of(frame, 3);
    if (decoded_.size() != rgb.size()) cv::resize(decoded_.clone(), decoded_, rgb.size());
    if (upside_down_) cv::rotate(decoded_, decoded_, cv::ROTATE_180);
    cv::cvtColor(decoded_, rgb, cv::COLOR_BGR2RGB);
    return true;
  }

  void skip() override {
    if (!std::exchange(waiting_, false)) capture_.grab();
  }

 private:
  cv::VideoCapture capture_;
  cv::Mat decoded_;
  bool waiting_ = false;
  bool upside_down_ = false;
  VideoInfo info_;
};

class OpenCvLibrary final : public VideoLibrary {
 public:
  // A failure is one message of Starling's, and the rank's threads are not OpenCV's to use.
  OpenCvLibrary() {
    setenv("OPENCV_FFMPEG_LOGLEVEL", "-8", 0);
    cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
    cv::setNumThreads(0);
  }

  std::unique_ptr<VideoLibrary::Decoder> decoder(const std::string& path) const override {
    auto opened = std::make_unique<starling::Decoder>(path);
    return opened->info().width > 0 ? std::move(opened) : nullptr;
  }

  std::unique_ptr<VideoLibrary::Encoder> encoder(const std::string& path, VideoCodec codec,
                                                 const VideoInfo& info,
                                                 PacketSink witness) const override {
    return make_ffmpeg_encoder(path, codec, info, std::move(witness));
  }

  Index stored_frames(const std::string& path) const override {
    constexpr int undecoded = -1;
    cv::VideoCapture packets(path, cv::CAP_FFMPEG, {cv::CAP_PROP_FORMAT, undecoded});
    Index frames = 0;
    while (packets.grab()) ++frames;
    return frames;
  }
};

}  // namespace
}  // namespace starling

extern "C" const starling::VideoLibrary* starling_video_library() {
  static const starling::OpenCvLibrary library;
  return &library;
}
