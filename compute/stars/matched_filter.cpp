#include <vector>

#include "stars/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stars/matched_filter.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace starling::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr Index tile_rows = 64;
constexpr Index tile_columns = 512;

template <class D>
HWY_INLINE void convolve_at(D d, const float* centre, std::ptrdiff_t step,
                            std::span<const float> taps, float* out) {
  auto sum = hn::Mul(hn::Set(d, taps[0]), hn::LoadU(d, centre));
  for (std::ptrdiff_t k = 1; k < std::ssize(taps); ++k) {
    const auto pair = hn::Add(hn::LoadU(d, centre - k * step), hn::LoadU(d, centre + k * step));
    sum = hn::MulAdd(hn::Set(d, taps[k]), pair, sum);
  }
  hn::StoreU(sum, d, out);
}

/// One pass of the filter over a row, with taps `step` elements apart. The last columns take the
/// same arithmetic one lane at a time, so a value does not depend on where the row ends.
void convolve(const float* centre, std::ptrdiff_t step, std::span<const float> taps,
              std::span<float> out) {
  const hn::ScalableTag<float> d;
  std::size_t x = 0;
  for (; x + hn::Lanes(d) <= out.size(); x += hn::Lanes(d)) {
    convolve_at(d, centre + x, step, taps, &out[x]);
  }
  for (; x < out.size(); ++x)
    convolve_at(hn::CappedTag<float, 1>(), centre + x, step, taps, &out[x]);
}

void matched_filter(const MatchedFilter& operation) {
  const View<float> filtered = operation.filtered;
  const Index radius = std::ssize(operation.taps) - 1;
  const auto stride = narrow<std::ptrdiff_t>(operation.image.stride());
#pragma omp parallel
  {
    std::vector<float> line;
#pragma omp for collapse(2) schedule(static)
    for (Index top = 0; top < filtered.rows(); top += tile_rows) {
      for (Index left = 0; left < filtered.columns(); left += tile_columns) {
        const Range columns{left, std::min(left + tile_columns, filtered.columns())};
        line.resize(static_cast<std::size_t>(columns.size() + 2 * radius));
        for (Index y = top; y < std::min(top + tile_rows, filtered.rows()); ++y) {
          convolve(&operation.image(y + radius, left), stride, operation.taps, line);
          convolve(line.data() + radius, 1, operation.taps,
                   filtered.part({y, y + 1}, columns).row(0));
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
