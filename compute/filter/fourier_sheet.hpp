// The Fourier transform of a tile: down its columns, a vector of them at a time, and then turned
// and along its rows. Highway includes this once for each instruction set, which the guard allows.
#if defined(STARLING_FOURIER_SHEET) == defined(HWY_TARGET_TOGGLE)
#ifdef STARLING_FOURIER_SHEET
#undef STARLING_FOURIER_SHEET
#else
#define STARLING_FOURIER_SHEET
#endif

#include <hwy/highway.h>

#include <bit>
#include <complex>
#include <numbers>

#include <starling/view.hpp>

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

}  // namespace starling::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
