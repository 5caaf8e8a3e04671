#include "filter/streams.hpp"

#include <fmt/core.h>
#include <malloc.h>

#include <starling/work_queue.hpp>

#include "cluster/timeline.hpp"
#include "filter/filter.hpp"
#include "io/image_writer.hpp"

namespace starling {
namespace {

constexpr Index band_bytes = 2 << 20;
constexpr Index frame_bytes_in_flight = 128 << 20;

/// Depends on the image alone, because a file's strips follow the bands. Small images are cut finer
/// so that every rank gets some, and a band is never much thinner than its halo.
Index band_rows(const ImageInfo& picture, Index halo) {
  const Index rows =
      std::min(band_bytes / picture.row_bytes(), std::max<Index>(picture.height / 32, 16));
  return std::max({rows, std::min(halo, 4 * band_bytes / picture.row_bytes()), Index{1}});
}

/// glibc would give each band's buffers back to the kernel, and fault them in again for the next.
void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

/// `frame` with `halo` copies of its outermost pixels on every side.
View<const std::byte> with_halo(View<const std::byte> frame, Index halo, Grid<std::byte>& padded) {
  if (halo == 0) return frame;
  constexpr Index pixel = 3;
  const Index last = frame.columns() - pixel;
  padded.reshape(frame.rows() + 2 * halo, frame.columns() + 2 * halo * pixel);
  for (Index y = 0; y < padded.rows(); ++y) {
    const std::byte* row = &frame(std::clamp<Index>(y - halo, 0, frame.rows() - 1), 0);
    std::byte* out = &padded(y, 0);
    for (Index x = 0; x < halo; ++x) out = std::copy_n(row, pixel, out);
    out = std::copy_n(row, frame.columns(), out);
    for (Index x = 0; x < halo; ++x) out = std::copy_n(row + last, pixel, out);
  }
  return padded.view();
}

template <class Sample, class Storage>
View<Sample> frame_in(Storage& bytes, const ImageInfo& picture) {
  return {reinterpret_cast<Sample*>(bytes.data()), picture.height, picture.row_bytes()};
}

Bytes blank_frame(const ImageInfo& picture) {
  return Bytes(narrow<std::size_t>(picture.height * picture.row_bytes()));
}

/// Returns rank 0 how many frames it wrote. One that cannot be decoded travels as no bytes.
Index share_frames(Job& job, const Filter& filter, const ImageInfo& picture, Index frames,
                   VideoReader* reader, VideoWriter* writer) {
  Grid<std::byte> padded;
  Index written = 0;
  WorkQueue queue{.items = frames};
  queue.window = std::clamp<Index>(frame_bytes_in_flight / (picture.height * picture.row_bytes()),
                                   1, 2 * job.world.size());
  queue.pack = [&](Task, int /*rank*/) {
    Bytes frame = blank_frame(picture);
    if (!reader->read(frame_in<std::uint8_t>(frame, picture))) frame.clear();
    return frame;
  };
  queue.work = [&](Task, const Bytes& frame) {
    if (frame.empty()) return Bytes{};
    Bytes filtered = blank_frame(filter.result);
    filter.apply({0, picture.height},
                 with_halo(frame_in<const std::byte>(frame, picture), filter.halo, padded),
                 frame_in<std::byte>(filtered, filter.result));
    return filtered;
  };
  queue.collect = [&](Index /*item*/, const Bytes& filtered) {
    job.progress.advance();
    if (filtered.empty()) return;
    writer->append(frame_in<const std::uint8_t>(filtered, filter.result));
    ++written;
  };
  job.progress.start("Filtering", frames);
  share_work(job.world, queue);
  return written;
}

void report_size(Job& job, const ImageInfo& picture) {
  job.report.add("width", picture.width);
  job.report.add("height", picture.height);
}

}  // namespace

void filter_image(Job& job, const FilterSettings& settings, const ImageChoice& input,
                  const std::string& output) {
  keep_freed_memory();
  SharedImage image(job, input);
  const ImageInfo& picture = image.info();
  const Filter filter = make_filter(job, settings, input.path, picture);
  const Index rows = band_rows(picture, filter.halo);
  std::optional<OutputFile> file;
  std::unique_ptr<ImageWriter> writer;
  require_writable_image(output, filter.result);
  if (job.world.is_root()) writer = ImageWriter::open(file.emplace(output), filter.result, rows);

  Grid<std::byte> filtered;
  const auto work = [&](const Band& band) {
    filtered.reshape(band.region.rows.size(), filter.result.row_bytes());
    filter.apply(band.region.rows, band.bytes, filtered.view());
    const PhaseScope phase(Phase::write);
    return encode_band(output, filter.result, filtered.view());
  };
  image.for_each_band({PixelForm::native, image.whole(), rows, filter.halo,
                       rows * filter.result.row_bytes(), "Filtering"},
                      work, [&](Range /*rows*/, const Bytes& encoded) { writer->append(encoded); });

  if (!file) return;
  const PhaseScope phase(Phase::write);
  writer->finish();
  file->commit();
  report_size(job, picture);
  job.report.say(fmt::format("Wrote {} x {} pixels to {}", picture.width, picture.height, output));
}

void filter_video(Job& job, const FilterSettings& settings, const std::string& input,
                  const std::string& output, VideoCodec codec) {
  std::optional<VideoReader> reader;
  if (job.world.is_root()) reader.emplace(input);
  VideoInfo video = reader ? reader->info() : VideoInfo{};
  Index frames = reader ? reader->most_frames() : 0;
  job.world.broadcast(video);
  job.world.broadcast(frames);
  const ImageInfo picture{.width = video.width, .height = video.height, .channels = video.channels};
  const Filter filter = make_filter(job, settings, input, picture);
  video.channels = filter.result.channels;
  std::optional<OutputFile> file;
  std::optional<VideoWriter> writer;
  if (reader) writer.emplace(file.emplace(output), video, codec);

  const Index written = share_frames(job, filter, picture, frames, reader ? &*reader : nullptr,
                                     writer ? &*writer : nullptr);

  if (!file || !writer) return;
  const PhaseScope phase(Phase::write);
  writer->finish();
  file->commit();
  if (written < frames) {
    job.warn(fmt::format("{} of the {} frames in {} are hidden or damaged, and were left out",
                         frames - written, frames, input));
  }
  report_size(job, picture);
  job.report.add("frames", written);
  job.report.say(fmt::format("Wrote {} frame{} of {} x {} pixels to {}, without sound", written,
                             written == 1 ? "" : "s", picture.width, picture.height, output));
}

}  // namespace starling
