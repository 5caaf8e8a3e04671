#include <starling/io/video.hpp>

#include <fmt/core.h>

#include <cerrno>

#include <starling/bytes.hpp>
#include <starling/memory.hpp>

#include "io/module.hpp"
#include "video/container.hpp"
#include "video/library.hpp"

namespace starling {
namespace {

constexpr Index longest_side = 8192;

bool is_fault_of_disk(const FfmpegError& error) {
  const int cause = error.error_number;
  return cause == ENOSPC || cause == EDQUOT || cause == EFBIG || cause == EIO;
}

}  // namespace

bool is_video_name(const std::string& path) {
  const std::string extension = extension_of(path);
  return extension == ".mp4" || extension == ".mov" || extension == ".mkv" || extension == ".avi";
}

VideoCodec codec_for(const std::string& path, VideoCodec codec) {
  if (!is_video_name(path)) {
    throw InputError(
        fmt::format("cannot write {}: a video's name must end in .mp4, .mov, .mkv or .avi", path));
  }
  const bool for_players = extension_of(path) == ".mp4" || extension_of(path) == ".mov";
  if (codec == VideoCodec::by_extension) codec = for_players ? VideoCodec::h264 : VideoCodec::ffv1;
  if (for_players && codec != VideoCodec::h264 && codec != VideoCodec::mpeg4) {
    throw InputError(fmt::format("cannot write {}: use .avi or .mkv for this codec", path));
  }
  return codec;
}

struct VideoReader::State {
  InputFile file;
  std::unique_ptr<VideoDecoder> decoder;
};

VideoReader::VideoReader(const std::string& path, VideoRequest request)
    : state_(new State{InputFile(path)}) {
  if (is_cut_short(state_->file)) {
    throw InputError(
        fmt::format("cannot read {}: the file is truncated; copy or download it again", path));
  }
  state_->decoder.reset(
      STARLING_FROM_MODULE("video", starling_video_decoder, "work on video")(path, request));
  note_input(path);  // The name may have passed to another file.
}

VideoReader::~VideoReader() = default;

const VideoInfo& VideoReader::info() const {
  return state_->decoder->info();
}

std::optional<FrameTime> VideoReader::read(View<std::byte> frame) {
  const std::optional<FrameTime> time = state_->decoder->read(frame);
  state_->file.require_unchanged();
  return time;
}

struct VideoWriter::State {
  OutputFile& file;
  const InputFile* original = nullptr;
  std::unique_ptr<VideoEncoder> encoder;
  OutputFile* journal = nullptr;

  void open(VideoEncoder::Request request, Index memory) {
    const ImageInfo& picture = request.picture;
    if (std::max(picture.width, picture.height) > longest_side) {
      throw InputError(
          fmt::format("cannot write {}: a video has at most {} pixels a side, not {} x {}",
                      file.path(), longest_side, picture.width, picture.height));
    }
    request.path = file.temporary_path();
    request.codec = codec_for(file.path(), request.codec);
    request.witness = std::bind_front(&State::note, this);
    encoder.reset(STARLING_FROM_MODULE("video", starling_video_encoder, "work on video")(request));
    if (const Index lack = encoder->memory_bytes() - memory; lack > 0) {
      throw InputError(fmt::format(
          "cannot write {}: frames of {} x {} pixels take {} more memory than rank 0 has; {}",
          file.path(), picture.width, picture.height, size_text(static_cast<double>(lack)),
          request.codec == VideoCodec::ffv1   ? "--codec h264 or mpeg4 takes less"
          : request.codec == VideoCodec::h264 ? "--codec mpeg4 takes less"
                                              : "start the job from a larger node"));
    }
    try {
      encoder->open();
    } catch (const FfmpegError& error) {
      if (is_fault_of_disk(error)) fail(error);
      throw InputError(fmt::format(
          "cannot write {}: FFmpeg will not put this video of {} x {} pixels in this format ({}); "
          "try another extension or codec",
          file.path(), picture.width, picture.height, error.what()));
    }
  }

  [[noreturn]] void fail(const FfmpegError& error) const {
    errno = error.error_number;
    if (errno != 0) file.fail();
    throw Error(fmt::format("cannot write {}: {}", file.path(), error.what()));
  }

  /// An entry of the journal is a VideoPacket, the length of its bytes, and those.
  void note(const VideoPacket& packet, std::span<const std::byte> bytes) const {
    if (journal == nullptr) return;
    ByteWriter label;
    label.put(packet);
    label.put<Index>(std::ssize(bytes));
    journal->write(label.take());
    journal->write(bytes);
  }
};

VideoWriter::VideoWriter(OutputFile& file, const ImageInfo& picture, VideoCodec codec, Index memory,
                         const VideoReader& original)
    : state_(new State{file, &original.state_->file}) {
  state_->open({.picture = picture, .codec = codec, .original = original.state_->decoder.get()},
               memory);
  note_input(state_->original->path());  // The sound has opened it anew.
}

VideoWriter::VideoWriter(OutputFile& file, const ImageInfo& picture, int frames_per_second)
    : state_(new State{file}) {
  state_->open({.picture = picture,
                .codec = VideoCodec::by_extension,
                .frames_per_second = frames_per_second},
               std::numeric_limits<Index>::max());
}

VideoWriter::~VideoWriter() = default;

Index VideoWriter::encoder_bytes() const {
  return state_->encoder->memory_bytes();
}

const std::vector<std::string>& VideoWriter::sound_left_out() const {
  return state_->encoder->sound_left_out();
}

void VideoWriter::append(View<const std::byte> frame, FrameTime time) try {
  state_->encoder->append(frame, time);
} catch (const FfmpegError& error) {
  state_->fail(error);
}

void VideoWriter::finish() try {
  state_->encoder->finish();
  if (state_->original != nullptr) state_->original->require_unchanged();
} catch (const FfmpegError& error) {
  state_->fail(error);
}

void VideoWriter::keep_journal(OutputFile& journal, VideoReader& original) try {
  state_->journal = &journal;
  if (journal.size() == 0) return;
  const InputFile earlier(journal.written_path(), Recorded::no);
  Bytes bytes;
  for (Index offset = 0; offset < journal.size();) {
    const auto next = [&](Index count) {
      bytes.resize(narrow<std::size_t>(count));
      earlier.read_at(std::exchange(offset, offset + count), bytes);
      return std::span(bytes);
    };
    ByteReader label(next(sizeof(VideoPacket) + sizeof(Index)));
    const auto packet = label.get<VideoPacket>();
    const std::optional<FrameTime> time = original.read({});
    if (time && state_->encoder->replay(packet, next(label.get<Index>()), *time)) continue;
    throw InputError(
        "the checkpoint's frames come from a version of FFmpeg that codes them in another way; "
        "remove the checkpoint to start afresh");
  }
} catch (const FfmpegError& error) {
  state_->fail(error);
}

bool VideoWriter::at_break() const {
  return state_->encoder->at_break();
}

}  // namespace starling
