// Overlap-save. A tile is transformed down its columns, a vector of them at a time, then turned and
// transformed along its rows. The kernel is real, so the real and imaginary parts carry two planes
// of bytes: two tiles of an 8-bit image, or the low and high bytes of one tile of a 16-bit image.
#include <omp.h>

#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <limits>
#include <numbers>
#include <utility>

#include "filter/fourier_plan.hpp"
#include "filter/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "filter/fourier_convolution.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace starling::cpu::HWY_NAMESPACE {

// The compiler's own vectors, because Highway has none of doubles for ARMv7.
constexpr int width = std::clamp(HWY_MAX_BYTES / 8, 2, 8);
using Doubles = double __attribute__((vector_size(8 * width)));
using Twiddle = std::complex<double>;

struct alignas(sizeof(Doubles)) Points {
  Doubles real;
  Doubles imaginary;
};

HWY_INLINE Points sum_of(const Points& a, const Points& b) {
  return {a.real + b.real, a.imaginary + b.imaginary};
}

HWY_INLINE Points difference_of(const Points& a, const Points& b) {
  return {a.real - b.real, a.imaginary - b.imaginary};
}

template <class Factor>
HWY_INLINE Points times(const Points& a, const Factor& real, const Factor& imaginary) {
  return {a.real * real - a.imaginary * imaginary, a.real * imaginary + a.imaginary * real};
}

/// Transforms of one length. The spectrum is left in the order that the butterflies give it.
class Transform {
 public:
  explicit Transform(Index length) : length_(narrow<int>(length)) {
    for (int k = 0; k < length_; ++k) {
      twiddles_.push_back(std::polar(1.0, -2 * std::numbers::pi * k / length_));
    }
  }

  int length() const { return length_; }

  void forward(Points* points) const {
    int span = length_;
    for (; span >= 4; span /= 4) fours<false>(points, span);
    if (span == 2) twos(points);
  }

  /// Leaves the points multiplied by the length.
  void inverse(Points* points) const {
    const bool has_twos = std::countr_zero(static_cast<unsigned>(length_)) % 2 == 1;
    if (has_twos) twos(points);
    for (int span = has_twos ? 8 : 4; span <= length_; span *= 4) fours<true>(points, span);
  }

 private:
  void twos(Points* points) const {
    for (Points* pair = points; pair < points + length_; pair += 2) {
      const Points first = pair[0];
      pair[0] = sum_of(first, pair[1]);
      pair[1] = difference_of(first, pair[1]);
    }
  }

  template <bool back>
  void fours(Points* points, int span) const {
    const int quarter = span / 4;
    for (int start = 0; start < length_; start += span) {
      butterfly<back, false>(points + start, quarter, 0);
      for (int k = 1, turn = length_ / span; k < quarter; ++k) {
        butterfly<back, true>(points + start + k, quarter, k * turn);
      }
    }
  }

  template <bool back, bool turns>
  HWY_INLINE void butterfly(Points* points, int quarter, int turn) const {
    const auto turned = [&](const Points& value, int k) HWY_ATTR {
      const Twiddle& twiddle = twiddles_[k * turn];
      return times(value, twiddle.real(), back ? -twiddle.imag() : twiddle.imag());
    };
    const auto get = [&](int k) HWY_ATTR {
      return turns && back ? turned(points[k * quarter], k) : points[k * quarter];
    };
    const auto put = [&](int k, const Points& value) HWY_ATTR {
      points[k * quarter] = turns && !back ? turned(value, k) : value;
    };
    const Points b = get(1), c = get(2), d = get(3);
    const Points even = sum_of(points[0], c), lean = difference_of(points[0], c);
    const Points odd = sum_of(b, d), across = difference_of(b, d);
    const Points quarter_turned{across.imaginary, -across.real};
    points[0] = sum_of(even, odd);
    put(back ? 3 : 1, sum_of(lean, quarter_turned));
    put(2, difference_of(even, odd));
    put(back ? 1 : 3, difference_of(lean, quarter_turned));
  }

  int length_;
  std::vector<Twiddle> twiddles_;
};

/// One thread's tile. Between the passes, a vector holds neighbouring rows of one column.
class Sheet {
 public:
  Sheet(const Transform& down, const Transform& across)
      : down_(down),
        across_(across),
        strip_(down.length()),
        // The odd one keeps the lines from all falling into the same sets of the cache.
        lines_(down.length() / width * (across.length() + 1)) {}

  /// `fill(strip, x)` gives the columns from `x` on.
  template <class Fill>
  void load(Fill fill) {
    for (int x = 0; x < across_.length(); x += width) {
      fill(std::span(strip_), x);
      down_.forward(strip_.data());
      for (int y = 0; y < down_.length(); y += width) turn(&strip_[y], line(y) + x);
    }
  }

  void complete_spectrum() {
    for (int y = 0; y < down_.length(); y += width) across_.forward(line(y));
  }

  /// The kernel lies on the image as written, which makes its spectrum the conjugate.
  void filter_by(Sheet& kernel) {
    for (int y = 0; y < down_.length(); y += width) {
      Points* points = line(y);
      const Points* factors = kernel.line(y);
      across_.forward(points);
      for (int x = 0; x < across_.length(); ++x) {
        points[x] = times<Doubles>(points[x], factors[x].real, -factors[x].imaginary);
      }
      across_.inverse(points);
    }
  }

  template <class Take>
  void unload(Index columns, Take take) {
    for (int x = 0; x < columns; x += width) {
      for (int y = 0; y < down_.length(); y += width) turn(line(y) + x, &strip_[y]);
      down_.inverse(strip_.data());
      take(std::span(strip_), x);
    }
  }

 private:
  Points* line(int y) { return &lines_[y / width * (across_.length() + 1)]; }

  static HWY_INLINE void turn(const Points* HWY_RESTRICT from, Points* HWY_RESTRICT to) {
#pragma GCC unroll 8
    for (int i = 0; i < width; ++i) {
      Points turned{};
#pragma GCC unroll 8
      for (int j = 0; j < width; ++j) {
        turned.real[j] = from[j].real[i];
        turned.imaginary[j] = from[j].imaginary[i];
      }
      to[i] = turned;
    }
  }

  const Transform& down_;
  const Transform& across_;
  std::vector<Points> strip_;
  std::vector<Points> lines_;
};

/// One channel of a rectangle of samples.
template <class Sample>
struct Plane {
  Sample* first = nullptr;
  Index stride = 0;
  int channels = 1;
  Index rows = 0;
  Index columns = 0;

  /// Fills a part of a strip with one byte of each sample, and with zeros beyond the plane.
  void read(std::span<Points> strip, int x, Doubles Points::*part, int shift) const {
    using Integers = int __attribute__((vector_size(4 * width)));
    const auto count = static_cast<int>(std::clamp<Index>(columns - x, 0, width));
    for (std::size_t y = 0; y < strip.size(); ++y) {
      Integers samples{};
      if (std::cmp_less(y, rows) && count > 0) {
        const Sample* from = first + static_cast<Index>(y) * stride + x * channels;
        // A lane past the plane's end repeats its last sample, which reaches no result.
#pragma GCC unroll 8
        for (int k = 0; k < width; ++k) samples[k] = from[std::min(k, count - 1) * channels];
      }
      strip[y].*part = __builtin_convertvector(samples >> shift & 255, Doubles);
    }
  }

  /// Scales and rounds as the direct sum does.
  void write(std::span<const Points> strip, int x, Doubles Points::*part, double step,
             float scale) const {
    using Floats = float __attribute__((vector_size(4 * width)));
    using Integers = int __attribute__((vector_size(4 * width)));
    const Floats white = Floats{} + std::numeric_limits<Sample>::max();
    const auto count = static_cast<int>(std::clamp<Index>(columns - x, 0, width));
    for (int y = 0; y < rows; ++y) {
      Floats value = __builtin_convertvector(strip[y].*part * step, Floats) * scale;
      value = value > 0 ? value : Floats{};
      value = value < white ? value : white;
      const auto samples = __builtin_convertvector(value + 0x1p23F - 0x1p23F, Integers);
      Sample* to = first + y * stride + x * channels;
      for (int k = 0; k < count; ++k) to[k * channels] = static_cast<Sample>(samples[k]);
    }
  }
};

template <class Sample>
class Tiler {
 public:
  Tiler(const Convolution<Sample>& operation, const FourierPlan& plan)
      : operation_(operation),
        step_(plan.step),
        pixels_(operation.filtered.columns() / operation.channels),
        down_(FourierPlan::tile_side(operation.filtered.rows(), operation.kernel.rows())),
        across_(FourierPlan::tile_side(pixels_, operation.kernel.columns())),
        rows_(down_.length() - operation.kernel.rows() + 1),
        columns_(across_.length() - operation.kernel.columns() + 1),
        planes_(divide_up(operation.filtered.rows(), rows_) * divide_up(pixels_, columns_) *
                operation.channels),
        kernel_(sheet()) {
    const double scale = 1.0 / (down_.length() * across_.length());
    kernel_.load([&](std::span<Points> strip, int x) HWY_ATTR {
      std::ranges::fill(strip, Points{});
      for (int y = 0; y < plan.weights.rows(); ++y) {
        for (int k = 0; k < width && x + k < plan.weights.columns(); ++k) {
          strip[y].real[k] = plan.weights(y, x + k) * scale;
        }
      }
    });
    kernel_.complete_spectrum();
  }

  Sheet sheet() const { return {down_, across_}; }
  Index turns() const { return divide_up(planes_, is_wide ? 1 : 2); }

  void filter(Index turn, Sheet& sheet) {
    const Index real = is_wide ? turn : 2 * turn;
    const Index imaginary = is_wide ? turn : real + 1;
    const std::array from{source(real), source(imaginary)};
    const std::array to{target(real), target(imaginary)};
    sheet.load([&](std::span<Points> strip, int x) HWY_ATTR {
      from[0].read(strip, x, &Points::real, 0);
      from[1].read(strip, x, &Points::imaginary, is_wide ? 8 : 0);
    });
    sheet.filter_by(kernel_);
    const float scale = 1 / operation_.divisor;
    sheet.unload(columns_, [&](std::span<Points> strip, int x) HWY_ATTR {
      for (Points& sums : strip.first(narrow<std::size_t>(rows_))) {
        constexpr double rounder = 0x1.8p52;
        sums = {sums.real + rounder - rounder, sums.imaginary + rounder - rounder};
        if constexpr (is_wide) sums.real += sums.imaginary * 256;
      }
      to[0].write(strip, x, &Points::real, step_, scale);
      if constexpr (!is_wide) to[1].write(strip, x, &Points::imaginary, step_, scale);
    });
  }

 private:
  static constexpr bool is_wide = sizeof(Sample) == 2;

  /// Planes are numbered by tile, and within a tile by channel. One past the last is empty.
  template <class T>
  Plane<T> plane(View<T> view, Index number, Index rows, Index columns) const {
    if (number >= planes_) return {};
    const int channels = operation_.channels;
    const Index in_a_row = divide_up(pixels_, columns_);
    const Index top = number / channels / in_a_row * rows_;
    const Index left = number / channels % in_a_row * columns_;
    return {&view(top, left * channels + number % channels), view.stride(), channels,
            std::min(rows, view.rows() - top), std::min(columns, view.columns() / channels - left)};
  }
  Plane<const Sample> source(Index number) const {
    return plane(operation_.image, number, down_.length(), across_.length());
  }
  Plane<Sample> target(Index number) const {
    return plane(operation_.filtered, number, rows_, columns_);
  }

  const Convolution<Sample>& operation_;
  double step_;
  Index pixels_;
  Transform down_;
  Transform across_;
  Index rows_;  // and columns of results in a tile
  Index columns_;
  Index planes_;
  Sheet kernel_;
};

template <class Sample>
void convolve_tiles(const Convolution<Sample>& operation, const FourierPlan& plan) {
  Tiler<Sample> tiler(operation, plan);
  std::vector<Sheet> sheets;
  const int threads = omp_get_max_threads();
  sheets.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) sheets.push_back(tiler.sheet());
#pragma omp parallel for schedule(dynamic)
  for (Index turn = 0; turn < tiler.turns(); ++turn) {
    tiler.filter(turn, sheets[omp_get_thread_num()]);
  }
}

void convolve_tiles_u8(const Convolution<std::uint8_t>& operation, const FourierPlan& plan) {
  convolve_tiles(operation, plan);
}

void convolve_tiles_u16(const Convolution<std::uint16_t>& operation, const FourierPlan& plan) {
  convolve_tiles(operation, plan);
}

}  // namespace starling::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starling::cpu {

HWY_EXPORT(convolve_tiles_u8);
HWY_EXPORT(convolve_tiles_u16);

void run(const Convolution<std::uint8_t>& operation, const FourierPlan& plan) {
  HWY_DYNAMIC_DISPATCH(convolve_tiles_u8)(operation, plan);
}

void run(const Convolution<std::uint16_t>& operation, const FourierPlan& plan) {
  HWY_DYNAMIC_DISPATCH(convolve_tiles_u16)(operation, plan);
}

}  // namespace starling::cpu
#endif
