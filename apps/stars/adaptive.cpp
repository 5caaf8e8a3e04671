#include <fmt/core.h>

#include <cmath>

#include <starling/bytes.hpp>
#include <starling/effort.hpp>
#include <starling/io/image_writer.hpp>
#include <starling/memory.hpp>

#include "stars/pixel_kernels.hpp"
#include "stars/preview.hpp"
#include "stars/request.hpp"

namespace starling::stars {
namespace {

constexpr int phineas_block = 59;

/// Bands of about ten million pixels: tall against the halo, and still several for each rank.
Index band_rows(Block region) {
  return std::clamp<Index>(10'500'000 / region.columns.size() / 16 * 16, 16, 256);
}

Index count_set(View<const std::uint8_t> mask) {
  const Index pixels = mask.rows() * mask.columns();
  const Effort effort("mask_count", pixels, mask.rows(), pixels);
  Index count = 0;
#pragma omp parallel for reduction(+ : count)
  for (Index y = 0; y < mask.rows(); ++y) count += count_white(mask.row(y));
  return count;
}

/// Where the bands go on rank 0.
class AdaptiveResults {
 public:
  AdaptiveResults(Outputs& outputs, const BandPlan& plan) {
    if (outputs.mask) mask_ = ImageWriter::open(*outputs.mask, mask_of(plan.region), plan.rows);
    if (outputs.preview) preview_.emplace(*outputs.preview, plan.region);
  }

  void add_band(Range rows, const Bytes& bytes) {
    ByteReader result(bytes);
    foreground_ += result.get<Index>();
    if (mask_) mask_->append(result.get_bytes());
    if (!preview_) return;
    preview_->add_light(rows, result.get_all<CellSum>());
    preview_->add_mask(rows, result.get_all<CellSum>());
  }

  /// Returns the count of foreground pixels.
  Index finish() {
    if (mask_) mask_->finish();
    if (preview_) preview_->finish();
    return foreground_;
  }

  void save(ByteWriter& state) const {
    state.put(foreground_);
    if (mask_) mask_->save(state);
    if (preview_) preview_->save(state);
  }

  void restore(ByteReader& state) {
    foreground_ = state.get<Index>();
    if (mask_) mask_->restore(state);
    if (preview_) preview_->restore(state);
  }

 private:
  Index foreground_ = 0;
  std::unique_ptr<ImageWriter> mask_;
  std::optional<Preview> preview_;
};

}  // namespace

void count_foreground(Job& job, const Request& request, SharedImage& image, Outputs& outputs,
                      Destination& destination) {
  const Block region = request.region.value_or(image.whole());
  const int block = request.block.value_or(phineas_block);
  const auto offset = static_cast<int>(std::ceil(request.offset.value_or(0)));
  BandPlan plan{
      .form = PixelForm::grey8,
      .region = region,
      .rows = band_rows(region),
      .halo = block / 2,
      .result_bytes = request.mask.empty() ? 0 : band_rows(region) * region.columns.size(),
      .stage = "Thresholding"};
  AdaptiveResults results(outputs, plan);
  plan.rows_done = destination.resume([&](ByteReader& state) { results.restore(state); });

  const Shrinker shrinker(region);
  Grid<std::uint8_t> mask(plan.rows, region.columns.size());
  prefer_huge_pages(std::as_bytes(mask.values()));
  const auto threshold = [&](const Band& band) {
    const auto grey = band.as<std::uint8_t>();
    mask.reshape(band.region.rows.size(), band.region.columns.size());
    job.device.run(MeanThreshold{grey, mask.view(), block, offset});

    ByteWriter result;
    result.put(count_set(mask.view()));
    if (!request.mask.empty()) {
      result.put_all(encode_band(request.mask, mask_of(region), as_bytes(mask.view())));
    }
    if (!request.preview.empty()) {
      result.put_all(shrinker.shrink(grey, band.region.widened(plan.halo), band.region.rows));
      result.put_all(shrinker.shrink<std::uint8_t>(mask.view(), band.region, band.region.rows));
    }
    return result.take();
  };

  image.for_each_band(plan, threshold, [&](Range rows, const Bytes& bytes) {
    results.add_band(rows, bytes);
    destination.reached(rows.end - region.rows.begin,
                        [&](ByteWriter& state) { results.save(state); });
  });

  const Index foreground = results.finish();
  const double share = static_cast<double>(foreground) / static_cast<double>(region.size());
  job.report.add("foreground_pixels", foreground);
  job.report.say(fmt::format("{} foreground pixels in {} x {} ({:.1f}%)", foreground,
                             region.columns.size(), region.rows.size(), 100 * share));
}

}  // namespace starling::stars
