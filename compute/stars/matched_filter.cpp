#include <omp.h>

#include <array>

#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stars/matched_filter.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace starling::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr Index tile_rows = 64;
// A filter's rows of a tile stay in the first cache.
constexpr Index tile_columns = HWY_ARCH_ARM ? 304 : 1024;

/// Filters `Count` vectors side by side, whose sums do not wait for each other.
template <std::size_t Count, class D>
HWY_INLINE void convolve_at(D d, const float* centre, std::ptrdiff_t step,
                            std::span<const float> taps, float* out) {
  constexpr std::size_t lanes = hn::MaxLanes(D());
  std::array<hn::Vec<D>, Count> sums;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < Count; ++i) {
    sums[i] = hn::Mul(hn::Set(d, taps[0]), hn::LoadU(d, centre + i * lanes));
  }
  const float* before = centre;
  const float* after = centre;
  for (const float tap : taps.subspan(1)) {
    before -= step;
    after += step;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < Count; ++i) {
      const auto pair = hn::Add(hn::LoadU(d, before + i * lanes), hn::LoadU(d, after + i * lanes));
      sums[i] = hn::MulAdd(hn::Set(d, tap), pair, sums[i]);
    }
  }
#pragma GCC unroll 4
  for (std::size_t i = 0; i < Count; ++i) hn::StoreU(sums[i], d, out + i * lanes);
}

/// One pass of the filter over a row, with taps `step` elements apart. Every lane takes the same
/// arithmetic, so a value does not depend on where the row begins or ends. Meanwhile a core that
/// would wait for it fetches the row at `upcoming`.
void convolve(const float* centre, std::ptrdiff_t step, std::span<const float> taps,
              std::span<float> out, const float* upcoming) {
  const hn::ScalableTag<float> d;
  const std::size_t lanes = hn::Lanes(d);
  std::size_t x = 0;
  for (; x + 4 * lanes <= out.size(); x += 4 * lanes) {
    if (HWY_ARCH_ARM) __builtin_prefetch(upcoming + x);
    convolve_at<4>(d, centre + x, step, taps, &out[x]);
  }
  for (; x < out.size() && out.size() >= lanes; x += lanes) {
    x = std::min(x, out.size() - lanes);
    convolve_at<1>(d, centre + x, step, taps, &out[x]);
  }
  for (; x < out.size(); ++x)
    convolve_at<1>(hn::CappedTag<float, 1>(), centre + x, step, taps, &out[x]);
}

void matched_filter(const MatchedFilter& operation) {
  const View<float> filtered = operation.filtered;
  const Index radius = std::ssize(operation.taps) - 1;
  const auto stride = narrow<std::ptrdiff_t>(operation.image.stride());
  Grid<float> lines(omp_in_parallel() != 0 ? 1 : omp_get_max_threads(),
                    round_up(tile_columns + 2 * radius, 16));
#pragma omp parallel num_threads(lines.rows())
  {
#pragma omp for collapse(2) schedule(static)
    for (Index top = 0; top < filtered.rows(); top += tile_rows) {
      for (Index left = 0; left < filtered.columns(); left += tile_columns) {
        const Range columns{left, std::min(left + tile_columns, filtered.columns())};
        const std::span<float> line =
            lines.view()
                .row(omp_get_thread_num())
                .first(static_cast<std::size_t>(columns.size() + 2 * radius));
        for (Index y = top; y < std::min(top + tile_rows, filtered.rows()); ++y) {
          const float* centre = &operation.image(y + radius, left);
          const std::span<float> out = filtered.part({y, y + 1}, columns).row(0);
          convolve(centre, stride, operation.taps, line, centre + (radius + 1) * stride);
          convolve(line.data() + radius, 1, operation.taps, out, out.data());
        }
      }
    }
  }
}

}  // namespace starling::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starling::cpu {

HWY_EXPORT(matched_filter);

void run(const MatchedFilter& operation) {
  HWY_DYNAMIC_DISPATCH(matched_filter)(operation);
}

}  // namespace starling::cpu
#endif
