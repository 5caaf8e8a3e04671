#include <array>
#include <limits>

#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "filter/sobel.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace starling::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr int tile_width = 2048;
constexpr Index tile_rows = 32;

/// Gradients of bytes fit 16 bits, and those of 16-bit samples are exact in a float.
template <class Sample>
using LaneOf = std::conditional_t<sizeof(Sample) == 1, std::int16_t, float>;

template <class Sample>
LaneOf<Sample> grey_of(const Sample* pixel, int channels) {
  if (channels < 3) return pixel[0];
  if constexpr (std::integral<Sample>) {
    return static_cast<LaneOf<Sample>>(
        (9798U * pixel[0] + 19235U * pixel[1] + 3735U * pixel[2] + 16384) >> 15);
  } else {
    return 0.299F * pixel[0] + 0.587F * pixel[1] + 0.114F * pixel[2];
  }
}

/// `grey_of` in 16-bit lanes. Each weight is split into its high and low byte; the low ones add up
/// to 256, so neither sum overflows.
template <int channels, class D>
HWY_INLINE hn::Vec<D> load_grey(D d, const std::uint8_t* pixels) {
  const hn::Rebind<std::uint8_t, D> d8;
  hn::Vec<decltype(d8)> r, g, b, alpha;
  if constexpr (channels == 1) r = hn::LoadU(d8, pixels);
  if constexpr (channels == 2) hn::LoadInterleaved2(d8, pixels, r, alpha);
  if constexpr (channels == 3) hn::LoadInterleaved3(d8, pixels, r, g, b);
  if constexpr (channels == 4) hn::LoadInterleaved4(d8, pixels, r, g, b, alpha);
  if constexpr (channels < 3) {
    return hn::PromoteTo(d, r);
  } else {
    const auto weigh = [&](std::uint16_t red, std::uint16_t green, std::uint16_t blue) HWY_ATTR {
      return hn::Add(hn::Add(hn::Mul(hn::PromoteTo(d, r), hn::Set(d, red)),
                             hn::Mul(hn::PromoteTo(d, g), hn::Set(d, green))),
                     hn::Mul(hn::PromoteTo(d, b), hn::Set(d, blue)));
    };
    const auto sum = hn::Add(weigh(38, 75, 14), hn::ShiftRight<8>(weigh(70, 35, 151)));
    return hn::ShiftRight<7>(hn::Add(sum, hn::Set(d, 64)));
  }
}

template <int channels, class Sample>
void grey_row(const Sample* pixels, const Sample* next, int width, LaneOf<Sample>* grey) {
  int x = 0;
  if constexpr (sizeof(Sample) == 1) {
    const hn::ScalableTag<std::uint16_t> d;
    const hn::RebindToSigned<decltype(d)> signed_lanes;
    for (const int lanes = static_cast<int>(hn::Lanes(d)); x + lanes <= width; x += lanes) {
      for (int byte = 0; byte < lanes * channels; byte += 64)
        hwy::Prefetch(next + x * channels + byte);
      hn::Store(hn::BitCast(signed_lanes, load_grey<channels>(d, pixels + x * channels)),
                signed_lanes, grey + x);
    }
  }
  for (; x < width; ++x) grey[x] = grey_of(pixels + x * channels, channels);
}

/// With p and q the differences along the two diagonals, gx = p + q + 2 (right - left) and
/// gy = p - q + 2 (below - above).
template <class D, class Sample>
HWY_INLINE void edges_at(D d, const hn::TFromD<D>* above, const hn::TFromD<D>* level,
                         const hn::TFromD<D>* below, Sample* edges) {
  const auto p = hn::Sub(hn::LoadU(d, below + 2), hn::LoadU(d, above));
  const auto q = hn::Sub(hn::LoadU(d, above + 2), hn::LoadU(d, below));
  const auto across = hn::Sub(hn::LoadU(d, level + 2), hn::LoadU(d, level));
  const auto down = hn::Sub(hn::LoadU(d, below + 1), hn::LoadU(d, above + 1));
  const auto sum = hn::Add(hn::Abs(hn::Add(hn::Add(p, q), hn::Add(across, across))),
                           hn::Abs(hn::Add(hn::Sub(p, q), hn::Add(down, down))));
  const hn::Rebind<Sample, D> samples;
  if constexpr (std::same_as<Sample, std::uint8_t>) {
    hn::StoreU(hn::DemoteTo(samples, sum), samples, edges);
  } else if constexpr (std::same_as<Sample, std::uint16_t>) {
    hn::StoreU(hn::DemoteTo(samples, hn::ConvertTo(hn::RebindToSigned<D>(), sum)), samples, edges);
  } else {
    hn::StoreU(sum, samples, edges);
  }
}

template <class Lane, class Sample>
void edges_row(const Lane* above, const Lane* level, const Lane* below, int width, Sample* edges) {
  const hn::ScalableTag<Lane> d;
  int x = 0;
  for (const int lanes = static_cast<int>(hn::Lanes(d)); x + lanes <= width; x += lanes) {
    edges_at(d, above + x, level + x, below + x, edges + x);
  }
  for (; x < width; ++x)
    edges_at(hn::CappedTag<Lane, 1>(), above + x, level + x, below + x, edges + x);
}

template <class Sample>
void sobel_tile(const Sobel<Sample>& operation, Range rows, Range columns) {
  constexpr std::array grey_rows{grey_row<1, Sample>, grey_row<2, Sample>, grey_row<3, Sample>,
                                 grey_row<4, Sample>};
  const auto& [image, edges, channels] = operation;
  const int width = static_cast<int>(columns.size());
  HWY_ALIGN LaneOf<Sample> ring[3][tile_width + 64];
  std::array grey{ring[0], ring[1], ring[2]};
  for (Index row = rows.begin; row < rows.end + 2; ++row) {
    const Index left = columns.begin * channels;
    grey = {grey[1], grey[2], grey[0]};
    grey_rows[channels - 1](&image(row, left), &image(std::min(row + 1, image.rows() - 1), left),
                            width + 2, grey[2]);
    if (row >= rows.begin + 2)
      edges_row(grey[0], grey[1], grey[2], width, &edges(row - 2, columns.begin));
  }
}

template <class Sample>
void sobel(const Sobel<Sample>& operation) {
  const Range rows{0, operation.edges.rows()};
  const Range columns{0, operation.edges.columns()};
#pragma omp parallel for collapse(2) schedule(dynamic)
  for (Index top = 0; top < rows.end; top += tile_rows) {
    for (Index left = 0; left < columns.end; left += tile_width) {
      sobel_tile(operation, Range{top, top + tile_rows}.within(rows),
                 Range{left, left + tile_width}.within(columns));
    }
  }
}

// Highway dispatches to functions, not to templates.
constexpr auto& sobel_u8 = sobel<std::uint8_t>;
constexpr auto& sobel_u16 = sobel<std::uint16_t>;
constexpr auto& sobel_f32 = sobel<float>;

}  // namespace starling::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starling::cpu {

HWY_EXPORT(sobel_u8);
HWY_EXPORT(sobel_u16);
HWY_EXPORT(sobel_f32);

void run(const Sobel<std::uint8_t>& operation) {
  HWY_DYNAMIC_DISPATCH(sobel_u8)(operation);
}

void run(const Sobel<std::uint16_t>& operation) {
  HWY_DYNAMIC_DISPATCH(sobel_u16)(operation);
}

void run(const Sobel<float>& operation) {
  HWY_DYNAMIC_DISPATCH(sobel_f32)(operation);
}

}  // namespace starling::cpu
#endif
