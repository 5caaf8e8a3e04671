#include <array>

#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stars/mean_threshold.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace starling::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Columns that one thread walks down at a time; its sums stay in a Cortex-A7's 32 KiB of L1 cache.
constexpr int strip_width = 2048;
constexpr int most_lanes = 32;

using Ints = hn::CappedTag<std::int32_t, 16>;
using IntVector = hn::Vec<Ints>;
template <class T>
using Strip = std::array<T, strip_width + MeanThreshold::largest_block + 2 * most_lanes>;

/// Each lane becomes the sum of itself and the lanes below it.
HWY_INLINE IntVector running_sum(IntVector values) {
  const Ints d;
#if HWY_MAX_BYTES == 16 && HWY_TARGET != HWY_SCALAR
  values = hn::Add(values, hn::ShiftLeftLanes<1>(d, values));
  return hn::Add(values, hn::ShiftLeftLanes<2>(d, values));
#else
  const IntVector lane = hn::Iota(d, 0);
#pragma GCC unroll 4
  for (int step = 1; step < static_cast<int>(hn::MaxLanes(d)); step *= 2) {
    const IntVector source = hn::Max(hn::Sub(lane, hn::Set(d, step)), hn::Zero(d));
    const IntVector moved = hn::TableLookupLanes(values, hn::IndicesFromVec(d, source));
    values = hn::Add(values, hn::IfThenZeroElse(hn::FirstN(d, step), moved));
  }
  return values;
#endif
}

HWY_INLINE IntVector last_lane_of(IntVector values) {
#if HWY_MAX_BYTES == 16 && HWY_TARGET != HWY_SCALAR
  return hn::Broadcast<3>(values);
#else
  const Ints d;
  return hn::TableLookupLanes(values, hn::IndicesFromVec(d, hn::Set(d, hn::MaxLanes(d) - 1)));
#endif
}

/// Moves each column's sum down a row. 163 × 255 fits in 16 bits.
void slide_down(const std::uint8_t* entering, const std::uint8_t* leaving, int width,
                std::uint16_t* sums) {
  const hn::CappedTag<std::uint16_t, most_lanes> d;
  const hn::Rebind<std::uint8_t, decltype(d)> d8;
  const int lanes = static_cast<int>(hn::Lanes(d));
  int x = 0;
  for (; x + lanes <= width; x += lanes) {
    const auto change = hn::Sub(hn::PromoteTo(d, hn::LoadU(d8, entering + x)),
                                hn::PromoteTo(d, hn::LoadU(d8, leaving + x)));
    hn::StoreU(hn::Add(hn::LoadU(d, sums + x), change), d, sums + x);
  }
  for (; x < width; ++x) sums[x] = static_cast<std::uint16_t>(sums[x] + entering[x] - leaving[x]);
}

/// With N pixels in a block that sum to S, the rounded mean is below p + offset exactly when
/// S + (N - 1) / 2 < N (p + offset). `sums[-1]` is zero.
void threshold_row(const std::uint16_t* sums, const std::uint8_t* pixels, int width, int block,
                   int offset, std::uint8_t* mask) {
  const Ints d;
  const hn::Rebind<std::uint16_t, Ints> d16;
  const hn::Rebind<std::uint8_t, Ints> d8;
  const int lanes = static_cast<int>(hn::Lanes(d));
  const int area = block * block;

  int sum = (area - 1) / 2 - area * std::clamp(offset, -256, 256);
  for (int x = 0; x < block - 1; ++x) sum += sums[x];
  IntVector carried = hn::Set(d, sum);
  int x = 0;
#pragma GCC unroll 2
  for (; x + lanes <= width; x += lanes) {
    const IntVector change =
        running_sum(hn::Sub(hn::PromoteTo(d, hn::LoadU(d16, sums + x + block - 1)),
                            hn::PromoteTo(d, hn::LoadU(d16, sums + x - 1))));
    const IntVector limit = hn::Mul(hn::PromoteTo(d, hn::LoadU(d8, pixels + x)), hn::Set(d, area));
    const auto bright = hn::Lt(hn::Add(carried, change), limit);
    hn::StoreU(
        hn::TruncateTo(d8, hn::BitCast(hn::RebindToUnsigned<Ints>(), hn::VecFromMask(d, bright))),
        d8, mask + x);
    carried = hn::Add(carried, last_lane_of(change));
  }
  for (sum = hn::GetLane(carried); x < width; ++x) {
    sum += sums[x + block - 1] - sums[x - 1];
    mask[x] = sum < area * pixels[x] ? 255 : 0;
  }
}

void threshold_strip(const MeanThreshold& strip) {
  const auto& [image, mask, block, offset] = strip;
  static constexpr Strip<std::uint8_t> nothing{};
  HWY_ALIGN Strip<std::uint16_t> storage{};
  std::uint16_t* sums = storage.data() + most_lanes;
  const int width = static_cast<int>(mask.columns());
  for (Index row = 0; row < image.rows(); ++row) {
    const Index y = row - block + 1;
    // The rows of a strip lie too far apart for the processor to fetch the next one by itself.
    const std::uint8_t* next = &image(std::min(row + 1, image.rows() - 1), 0);
    for (int x = 0; x < width; x += 64) hwy::Prefetch(next + x);
    slide_down(&image(row, 0), y > 0 ? &image(y - 1, 0) : nothing.data(), width + block - 1, sums);
    if (y >= 0)
      threshold_row(sums, &image(y + block / 2, block / 2), width, block, offset, &mask(y, 0));
  }
}

void mean_threshold(const MeanThreshold& operation) {
  const Index width = operation.mask.columns();
  const Range rows{0, operation.mask.rows()};
#pragma omp parallel for schedule(dynamic) if (width > strip_width)
  for (Index left = 0; left < width; left += strip_width) {
    const Range columns{left, std::min(left + strip_width, width)};
    const Index margin = operation.block - 1;
    threshold_strip({operation.image.part({0, rows.end + margin}, {left, columns.end + margin}),
                     operation.mask.part(rows, columns), operation.block, operation.offset});
  }
}

}  // namespace starling::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starling::cpu {

HWY_EXPORT(mean_threshold);

void run(const MeanThreshold& operation) {
  HWY_DYNAMIC_DISPATCH(mean_threshold)(operation);
}

}  // namespace starling::cpu
#endif
