// Overlap-save. The kernel is real, so a transform's real and imaginary parts carry two planes of
// bytes: two tiles of an 8-bit image, or the low and high bytes of one tile of a 16-bit image.
#include <omp.h>

#include <array>
#include <limits>
#include <utility>

#include "filter/fourier_plan.hpp"
#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "filter/fourier_convolution.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "filter/fourier_sheet.hpp"

HWY_BEFORE_NAMESPACE();
namespace starling::cpu::HWY_NAMESPACE {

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
  void write(std::span<const Points> strip, int x, Doubles Points::*part, float scale) const {
    using Floats = float __attribute__((vector_size(4 * width)));
    using Integers = int __attribute__((vector_size(4 * width)));
    const Floats white = Floats{} + std::numeric_limits<Sample>::max();
    const auto count = static_cast<int>(std::clamp<Index>(columns - x, 0, width));
    for (int y = 0; y < rows; ++y) {
      Floats value = __builtin_convertvector(strip[y].*part, Floats) * scale;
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
        plan_(plan),
        pixels_(operation.filtered.columns() / operation.channels),
        down_(FourierPlan::tile_side(operation.filtered.rows(), operation.kernel.rows())),
        across_(FourierPlan::tile_side(pixels_, operation.kernel.columns())),
        rows_(down_.length() - operation.kernel.rows() + 1),
        columns_(across_.length() - operation.kernel.columns() + 1),
        planes_(divide_up(operation.filtered.rows(), rows_) * divide_up(pixels_, columns_) *
                operation.channels) {
    spectra_.reserve(plan.digits.size());
    for (const auto& digit : plan.digits) spectra_.push_back(spectrum_of(digit.weights));
  }

  struct Workspace {
    Sheet sheet;
    std::vector<Points> sums;  // of the digits so far, a strip after another
  };

  Workspace workspace() const {
    const Index kept = plan_.digits.size() > 1 ? divide_up(columns_, width) * rows_ : 0;
    return {Sheet(down_, across_), std::vector<Points>(narrow<std::size_t>(kept))};
  }
  Index turns() const { return divide_up(planes_, is_wide ? 1 : 2); }

  void filter(Index turn, Workspace& space) {
    const Index real = is_wide ? turn : 2 * turn;
    const Index imaginary = is_wide ? turn : real + 1;
    const std::array from{source(real), source(imaginary)};
    const std::array to{target(real), target(imaginary)};
    const float scale = 1 / operation_.divisor;
    for (std::size_t digit = 0; digit < spectra_.size(); ++digit) {
      space.sheet.load([&](std::span<Points> strip, int x) HWY_ATTR {
        from[0].read(strip, x, &Points::real, 0);
        from[1].read(strip, x, &Points::imaginary, is_wide ? 8 : 0);
      });
      space.sheet.filter_by(spectra_[digit]);
      space.sheet.unload(columns_, [&](std::span<Points> strip, int x) HWY_ATTR {
        const std::span<Points> sums = strip.first(narrow<std::size_t>(rows_));
        make_exact(sums, plan_.digits[digit].step);
        const std::size_t place = x / width * sums.size();
        for (std::size_t y = 0; digit > 0 && y < sums.size(); ++y) {
          sums[y] = sum_of(space.sums[place + y], sums[y]);
        }
        if (digit + 1 < spectra_.size()) {
          std::ranges::copy(sums, &space.sums[place]);
          return;
        }
        to[0].write(sums, x, &Points::real, scale);
        if constexpr (!is_wide) to[1].write(sums, x, &Points::imaginary, scale);
      });
    }
  }

 private:
  static constexpr bool is_wide = sizeof(Sample) == 2;

  Sheet spectrum_of(const Grid<double>& weights) const {
    Sheet sheet(down_, across_);
    const double scale = 1.0 / (down_.length() * across_.length());
    sheet.load([&](std::span<Points> strip, int x) HWY_ATTR {
      std::ranges::fill(strip, Points{});
      for (int y = 0; y < weights.rows(); ++y) {
        for (int k = 0; k < width && x + k < weights.columns(); ++k) {
          strip[y].real[k] = weights(y, x + k) * scale;
        }
      }
    });
    sheet.complete_spectrum();
    return sheet;
  }

  static void make_exact(std::span<Points> sums, double step) {
    constexpr double rounder = 0x1.8p52;
    for (Points& sum : sums) {
      sum = {(sum.real + rounder - rounder) * step, (sum.imaginary + rounder - rounder) * step};
      if constexpr (is_wide) sum.real += sum.imaginary * 256;
    }
  }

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
  const FourierPlan& plan_;
  Index pixels_;
  Transform down_;
  Transform across_;
  Index rows_;  // and columns of results in a tile
  Index columns_;
  Index planes_;
  std::vector<Sheet> spectra_;  // of each digit
};

template <class Sample>
void convolve_tiles(const Convolution<Sample>& operation, const FourierPlan& plan) {
  Tiler<Sample> tiler(operation, plan);
  std::vector<typename Tiler<Sample>::Workspace> spaces;
  const int threads = omp_get_max_threads();
  spaces.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) spaces.push_back(tiler.workspace());
#pragma omp parallel for schedule(dynamic)
  for (Index turn = 0; turn < tiler.turns(); ++turn) {
    tiler.filter(turn, spaces[omp_get_thread_num()]);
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
