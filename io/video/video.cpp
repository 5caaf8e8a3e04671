#include "io/video.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "io/module.hpp"
#include "video/container.hpp"
#include "video/library.hpp"

namespace starling {
namespace {

constexpr Index longest_side = 8192;

const VideoLibrary& library() {
  using Entry = const VideoLibrary* (*)();
  static const VideoLibrary* const loaded =
      reinterpret_cast<Entry>(module_symbol("video", "starling_video_library", "work on video"))();
  return *loaded;
}

const char* fourcc_of(const std::string& path, VideoCodec codec) {
  if (!is_video_name(path)) {
    throw InputError(
        fmt::format("cannot write {}: a video's name must end in .mp4, .mov, .mkv or .avi", path));
  }
  const bool for_players = extension_of(path) == ".mp4" || extension_of(path) == ".mov";
  if (codec == VideoCodec::by_extension) codec = for_players ? VideoCodec::h264 : VideoCodec::ffv1;
  if (codec == VideoCodec::h264) return for_players ? "avc1" : "H264";
  if (codec == VideoCodec::mpeg4) return "mp4v";
  if (for_players) {
    throw InputError(fmt::format("cannot write {}: use .avi or .mkv for this codec", path));
  }
  return codec == VideoCodec::mjpeg ? "MJPG" : "FFV1";
}

/// Whether the file could be longer. If not, `errno` says why.
bool has_room(const std::string& path) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  const off_t size = lseek(descriptor, 0, SEEK_END);
  const int failure = posix_fallocate(descriptor, size, 8192);
  const bool restored = ftruncate(descriptor, size) == 0;
  close(descriptor);
  errno = failure;
  return failure == 0 && restored;
}

}  // namespace

bool is_video_name(const std::string& path) {
  const std::string extension = extension_of(path);
  return extension == ".mp4" || extension == ".mov" || extension == ".mkv" || extension == ".avi";
}

struct VideoReader::State {
  std::unique_ptr<VideoLibrary::Decoder> decoder;
  VideoInfo info;
  Index most_frames = 0;
};

VideoReader::VideoReader(const std::string& path) : state_(std::make_unique<State>()) {
  if (is_cut_short(InputFile(path))) {
    throw InputError(
        fmt::format("cannot read {}: the file is truncated; copy or download it again", path));
  }
  const std::string absolute = std::filesystem::absolute(path);
  state_->decoder = library().decoder(absolute);
  if (!state_->decoder) {
    throw InputError(fmt::format("cannot read {}: it is not a video, or it is damaged", path));
  }
  state_->info = state_->decoder->info();
  // Some containers give no rate, or give the tick of their clock instead.
  double& rate = state_->info.frames_per_second;
  if (!(rate > 0 && rate < 65536)) rate = VideoInfo{}.frames_per_second;
  state_->most_frames = library().stored_frames(absolute);
}

VideoReader::~VideoReader() = default;

const VideoInfo& VideoReader::info() const {
  return state_->info;
}

Index VideoReader::most_frames() const {
  return state_->most_frames;
}

bool VideoReader::read(View<std::uint8_t> frame) {
  return state_->decoder->read(frame);
}

struct VideoWriter::State {
  OutputFile& file;
  std::unique_ptr<VideoLibrary::Encoder> encoder;
  Index frames = 0;
};

VideoWriter::VideoWriter(OutputFile& file, const VideoInfo& info, VideoCodec codec)
    : state_(std::make_unique<State>(State{file})) {
  const char* fourcc = fourcc_of(file.path(), codec);
  if (std::max(info.width, info.height) > longest_side) {
    throw InputError(
        fmt::format("cannot write {}: a video has at most {} pixels a side, not {} x {}",
                    file.path(), longest_side, info.width, info.height));
  }
  state_->encoder = library().encoder(file.temporary_path(), fourcc, info);
  if (state_->encoder) return;
  if (!has_room(file.temporary_path())) file.fail();
  throw InputError(
      fmt::format("cannot write {}: FFmpeg will not encode {} x {} pixels at {:g} frames a second "
                  "in this format; try another extension",
                  file.path(), info.width, info.height, info.frames_per_second));
}

VideoWriter::~VideoWriter() = default;

void VideoWriter::append(View<const std::uint8_t> frame) {
  state_->encoder->append(frame);
  ++state_->frames;
}

// OpenCV does not report a failed write, so the file itself has to show that none failed.
void VideoWriter::finish() {
  state_->encoder.reset();
  const std::string& path = state_->file.temporary_path();
  if (!has_room(path)) state_->file.fail();
  if (library().stored_frames(path) == state_->frames) return;
  errno = 0;
  state_->file.fail();
}

}  // namespace starling
