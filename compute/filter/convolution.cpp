// Each thread walks down a tile, two rows at a time. A row of the image is widened once, into a
// ring of lines that stay in cache; every pass is then a weighted sum of lines, and a last step
// narrows the result.
#include <omp.h>

#include <array>
#include <bit>
#include <limits>

#include "filter/convolution_pass.hpp"
#include "filter/fourier_plan.hpp"
#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "filter/convolution.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace starling::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// In lanes. Lines are padded to a multiple of it, and the step of every pass divides it.
constexpr int block = 128;

template <class D, class Sample>
HWY_INLINE hn::Vec<D> load_widened(D d, const Sample* from) {
  const auto samples = hn::LoadU(hn::Rebind<Sample, D>(), from);
  if constexpr (std::same_as<Sample, hn::TFromD<D>>) {
    return samples;
  } else if constexpr (std::floating_point<hn::TFromD<D>>) {
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), samples));
  } else {
    return hn::PromoteTo(d, samples);
  }
}

template <class Sample, class Lane>
void widen(const Sample* from, int count, Lane* line) {
  const hn::ScalableTag<Lane> d;
  const int lanes = static_cast<int>(hn::Lanes(d));
  if (count < lanes) return static_cast<void>(std::copy_n(from, count, line));
#pragma GCC unroll 4
  for (int x = 0; x + lanes < count; x += lanes) hn::Store(load_widened(d, from + x), d, line + x);
  hn::StoreU(load_widened(d, from + count - lanes), d, line + count - lanes);
}

template <class V>
HWY_INLINE V multiply_add(V weight, V value, V sum) {
  if constexpr (std::floating_point<hn::TFromV<V>>) {
    return hn::MulAdd(weight, value, sum);
  } else {
    return hn::Add(hn::Mul(weight, value), sum);
  }
}

template <class D, class V = hn::Vec<D>>
HWY_INLINE std::array<V, 4> load_four(D d, const hn::TFromD<D>* from) {
#if HWY_ARCH_ARM_V7
  // GCC would spend an addition and a wait on the address of each.
  std::array<V, 4> four{hn::Undefined(d), hn::Undefined(d), hn::Undefined(d), hn::Undefined(d)};
  asm("vld1.8 {%q0}, [%4]!\n vld1.8 {%q1}, [%4]!\n vld1.8 {%q2}, [%4]!\n vld1.8 {%q3}, [%4]"
      : "=w"(four[0].raw), "=w"(four[1].raw), "=w"(four[2].raw), "=w"(four[3].raw), "+r"(from)
      : "m"(*reinterpret_cast<const char(*)[64]>(from)));
  return four;
#else
  const std::size_t lanes = hn::Lanes(d);
  return {hn::LoadU(d, from), hn::LoadU(d, from + lanes), hn::LoadU(d, from + 2 * lanes),
          hn::LoadU(d, from + 3 * lanes)};
#endif
}

template <bool upper, bool lower, class Lane, class Sums>
HWY_INLINE void add_terms(const std::vector<Term<Lane>>& terms, const Lane* lines, Sums& sums) {
  const hn::ScalableTag<Lane> d;
  if (HWY_ARCH_ARM_V7) asm("" : "+r"(lines));  // or GCC adds the column to it for every term
  for (const Term<Lane>& term : terms) {
    const auto values = load_four(d, lines + term.offset);
    // A Cortex-A7 adds integers twice as fast as it multiplies them.
    if (HWY_ARCH_ARM_V7 && std::integral<Lane> && (!upper || term.upper == 1) &&
        (!lower || term.lower == 1)) {
#pragma GCC unroll 4
      for (std::size_t k = 0; k < 4; ++k) {
        if constexpr (upper) sums[k] = hn::Add(values[k], sums[k]);
        if constexpr (lower) sums[k + 4] = hn::Add(values[k], sums[k + 4]);
      }
      continue;
    }
#pragma GCC unroll 4
    for (std::size_t k = 0; k < 4; ++k) {
      auto value = values[k];
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
      // Most loads straddle two cache lines. Without this, GCC repeats the load for each row.
      if constexpr (upper && lower) asm("" : "+v"(value.raw));
#endif
      if constexpr (upper) sums[k] = multiply_add(hn::Set(d, term.upper), value, sums[k]);
      if constexpr (lower) sums[k + 4] = multiply_add(hn::Set(d, term.lower), value, sums[k + 4]);
    }
  }
}

/// Eight sums at a time hide the latency of the arithmetic, and fit NEON's sixteen registers. The
/// rows of a tile lie too far apart for the processor to fetch the next ones by itself, so those
/// `ahead` are fetched here, while there is arithmetic to hide the wait.
template <class Lane, class Sample>
void weighted_sums(const Pass<Lane>& pass, View<const Lane> lines, int count, View<Lane> results,
                   std::span<const Sample* const> ahead) {
  const hn::ScalableTag<Lane> d;
  const int lanes = static_cast<int>(hn::Lanes(d));
  Lane* upper = &results(0, 0);
  Lane* lower = &results(1, 0);
  for (int x = 0; x < count; x += 4 * lanes) {
    constexpr int in_line = 64 / sizeof(Sample);
    for (int k = (x + in_line - 1) & -in_line; k < x + 4 * lanes; k += in_line) {
      for (const Sample* row : ahead) hwy::Prefetch(row + k);
    }
    hn::Vec<decltype(d)> sums[8];
#pragma GCC unroll 8
    for (auto& sum : sums) sum = hn::Set(d, pass.start);
    add_terms<true, false>(pass.upper_only, lines.data() + x, sums);
    add_terms<true, true>(pass.both, lines.data() + x, sums);
    add_terms<false, true>(pass.lower_only, lines.data() + x, sums);
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) {
      hn::Store(sums[k], d, upper + x + k * lanes);
      hn::Store(sums[k + 4], d, lower + x + k * lanes);
    }
  }
}

/// Stores `samples_at(x)` along a row. The last vector goes through a buffer, so a sample takes the
/// same arithmetic wherever the row ends.
template <class D, class Make>
HWY_INLINE void store_row(D d, int count, hn::TFromD<D>* row, Make samples_at) {
  const int lanes = static_cast<int>(hn::Lanes(d));
  int x = 0;
  // Two at a time, so that a core that keeps the order has work while a result is on its way.
  for (; x + 2 * lanes <= count; x += 2 * lanes) {
    const auto first = samples_at(x);
    const auto second = samples_at(x + lanes);
    hn::StoreU(first, d, row + x);
    hn::StoreU(second, d, row + x + lanes);
  }
  for (; x + lanes <= count; x += lanes) hn::StoreU(samples_at(x), d, row + x);
  if (x == count) return;
  hn::TFromD<D> last[block];
  hn::StoreU(samples_at(x), d, last);
  std::copy_n(last, count - x, row + x);
}

template <class Sample, class Lane>
void narrow_scaled(const Lane* sums, float bias, float scale, int count, Sample* row) {
  const hn::ScalableTag<float> d;
  const hn::Rebind<Sample, decltype(d)> samples;
  store_row(samples, count, row, [=](int x) HWY_ATTR {
    auto value = load_widened(d, sums + x);
    if constexpr (std::integral<Lane>) value = hn::Sub(value, hn::Set(d, bias));
    value = hn::Mul(value, hn::Set(d, scale));
    if constexpr (std::integral<Sample>) {
      value = hn::Min(hn::Max(value, hn::Zero(d)), hn::Set(d, std::numeric_limits<Sample>::max()));
      // Adding 2^23 rounds to a whole number, ties to even, and leaves it in the low bits.
      const auto rounded = hn::Add(value, hn::Set(d, 0x1p23F));
      return hn::TruncateTo(samples, hn::BitCast(hn::RebindToUnsigned<decltype(d)>(), rounded));
    } else {
      return value;
    }
  });
}

/// Of words up to 255. Each kind of processor has one of these as a single instruction.
template <class D, class V>
HWY_INLINE hn::Vec<D> to_bytes(D d, V words) {
  if constexpr (HWY_ARCH_ARM)
    return hn::DemoteTo(d, hn::BitCast(hn::Rebind<std::int16_t, D>(), words));
  return hn::TruncateTo(d, words);
}

/// Divides by 2^shift, up to 256. A sum so large that the rounding saturates gives 255 either way.
void narrow_shifted(const std::uint16_t* sums, std::uint16_t bias, int shift, int count,
                    std::uint8_t* row) {
  const hn::ScalableTag<std::uint16_t> d;
  const hn::Rebind<std::uint8_t, decltype(d)> samples;
  const auto odd = hn::Set(d, shift > 0 ? 1 : 0);
  const auto below_half = hn::Set(d, static_cast<std::uint16_t>(((1 << shift) - 1) / 2));
  store_row(samples, count, row, [=](int x) HWY_ATTR {
    const auto sum = hn::SaturatedSub(hn::Load(d, sums + x), hn::Set(d, bias));
    const auto rounding = hn::Add(below_half, hn::And(hn::ShiftRightSame(sum, shift), odd));
    const auto quotient = hn::ShiftRightSame(hn::SaturatedAdd(sum, rounding), shift);
    return to_bytes(samples, hn::Min(quotient, hn::Set(d, 255)));
  });
}

/// Divides by an odd number below 128. No sum then lies near a tie, so this rounds as the product
/// with a float does. With 2^shift just below the divisor, the reciprocal in 16 + shift bits is too
/// large by less than 1, which moves no quotient up to 256 by as much as 1 / divisor.
void narrow_divided(const std::uint16_t* sums, std::uint16_t bias, unsigned divisor, int count,
                    std::uint8_t* row) {
  const hn::ScalableTag<std::uint16_t> d;
  const hn::Rebind<std::uint8_t, decltype(d)> samples;
  const auto all = [&](unsigned value)
                       HWY_ATTR { return hn::Set(d, static_cast<std::uint16_t>(value)); };
  const int shift = static_cast<int>(std::bit_width(divisor)) - 1;
  const auto reciprocal = all((1U << (16 + shift)) / divisor + 1);
  const auto white = all(255 * divisor);
  const auto half = all(divisor / 2);
  store_row(samples, count, row, [=](int x) HWY_ATTR {
    const auto sum = hn::Min(hn::SaturatedSub(hn::Load(d, sums + x), hn::Set(d, bias)), white);
    return to_bytes(samples,
                    hn::ShiftRightSame(hn::MulHigh(hn::Add(sum, half), reciprocal), shift));
  });
}

/// One thread's lines, and its walk down a tile.
template <class Sample, class Lane>
class Walker {
 public:
  Walker(const Convolution<Sample>& operation, const ConvolutionPlan& plan)
      : operation_(operation),
        bias_(std::integral<Lane> ? plan.bias : 0),
        separable_(!plan.second.empty()),
        margin_(narrow<int>((operation.kernel.columns() - 1) * operation.channels)),
        // The odd 32 keeps the lines from all falling into the same sets of the cache.
        ring_(operation.kernel.rows() + 1, tile_width(operation) + round_up(margin_, block) + 32,
              0),
        results_(4, ring_.columns(), 0),
        first_(plan.first, operation.channels, ring_.columns(), separable_ ? 0 : bias_),
        second_(plan.second, operation.channels, ring_.columns(), bias_) {}

  /// In samples: as many as keep the lines within about half of a 32 KiB cache.
  static Index tile_width(const Convolution<Sample>& operation) {
    const Index fitting = (20 << 10) / ((operation.kernel.rows() + 5) * Index{sizeof(Lane)});
    return round_up(
        std::max({fitting, Index{512}, 4 * operation.kernel.columns() * operation.channels}),
        block);
  }

  void walk(Range rows, Range columns) {
    const int width = static_cast<int>(columns.size());
    const auto clamped = [&](auto view, Index y) {
      return &view(std::min(y, view.rows() - 1), columns.begin);
    };
    const auto source = [&](Index y) { return clamped(operation_.image, y); };
    const auto target = [&](Index y) { return clamped(operation_.filtered, y); };
    const Index reach = ring_.rows() - 2;
    for (Index k = 0; k < reach; ++k) widen(source(rows.begin + k), width + margin_, line(k));
    for (Index y = rows.begin; y < rows.end; y += 2) {
      widen(source(y + reach), width + margin_, line(reach));
      widen(source(y + reach + 1), width + margin_, line(reach + 1));
      const View<Lane> sums =
          sum_ring(width, {source(y + reach + 2), source(y + reach + 3), target(y), target(y + 1)});
      narrow_row(&sums(0, 0), width, target(y));
      if (y + 1 < rows.end) narrow_row(&sums(1, 0), width, target(y + 1));
      oldest_ = (oldest_ + 2) % static_cast<int>(ring_.rows());
      first_.turn(2 * ring_.columns(), ring_.rows() * ring_.columns());
    }
  }

 private:
  Lane* line(Index age) {
    const Index slot = oldest_ + age;
    return &ring_(slot < ring_.rows() ? slot : slot - ring_.rows(), 0);
  }

  /// The last two rows `ahead` are to be written, which ARM's cores do without reading them.
  View<Lane> sum_ring(int width, const std::array<const Sample*, 4>& ahead) {
    const View<Lane> after_first = results_.view().part({0, 2});
    const View<Lane> after_second = results_.view().part({2, 4});
    weighted_sums<Lane, Sample>(first_, ring_.view(), width + (separable_ ? margin_ : 0),
                                after_first, std::span(ahead).first(HWY_ARCH_ARM ? 2 : 4));
    if (!separable_) return after_first;
    weighted_sums<Lane, Sample>(second_, after_first, width, after_second, {});
    return after_second;
  }

  void narrow_row(const Lane* sums, int width, Sample* row) const {
    if constexpr (std::integral<Lane>) {
      const auto divisor = static_cast<unsigned>(std::min(operation_.divisor, 256.0F));
      if (static_cast<float>(divisor) == operation_.divisor) {
        if (std::has_single_bit(divisor))
          return narrow_shifted(sums, bias_, std::countr_zero(divisor), width, row);
        if (divisor % 2 == 1 && divisor < 128)
          return narrow_divided(sums, bias_, divisor, width, row);
      }
    }
    narrow_scaled(sums, bias_, 1 / operation_.divisor, width, row);
  }

  const Convolution<Sample>& operation_;
  Lane bias_;
  bool separable_;
  int margin_;
  Grid<Lane> ring_;
  int oldest_ = 0;
  Grid<Lane> results_;  // two lines for each pass
  Pass<Lane> first_;
  Pass<Lane> second_;
};

template <class Lane, class Sample>
void convolve_in(const Convolution<Sample>& operation, const ConvolutionPlan& plan) {
  const Index tile_width = Walker<Sample, Lane>::tile_width(operation);
  const Range rows{0, operation.filtered.rows()};
  const Range columns{0, operation.filtered.columns()};
  const int threads = omp_get_max_threads();
  const Index tile_rows = std::clamp<Index>(round_up(divide_up(rows.end, threads), 2), 2, 128);
  std::vector<Walker<Sample, Lane>> walkers;
  walkers.reserve(narrow<std::size_t>(threads));
  for (int thread = 0; thread < threads; ++thread) walkers.emplace_back(operation, plan);
#pragma omp parallel for collapse(2) schedule(dynamic)
  for (Index top = 0; top < rows.end; top += tile_rows) {
    for (Index left = 0; left < columns.end; left += tile_width) {
      walkers[omp_get_thread_num()].walk(Range{top, top + tile_rows}.within(rows),
                                         Range{left, left + tile_width}.within(columns));
    }
  }
}

template <std::integral Sample>
void convolve_whole(const Convolution<Sample>& operation) {
  const auto& [image, filtered, channels, kernel, divisor] = operation;
  const ConvolutionPlan plan(kernel, divisor, std::numeric_limits<Sample>::max());
  if (const auto fourier = FourierPlan::of(kernel, divisor, plan, sizeof(Sample))) {
    return cpu::run(operation, *fourier);
  }
  if constexpr (sizeof(Sample) == 1) {
    if (plan.fits_16_bits) return convolve_in<std::uint16_t>(operation, plan);
  }
  convolve_in<float>(operation, plan);
}

void convolve_u8(const Convolution<std::uint8_t>& operation) {
  convolve_whole(operation);
}

void convolve_u16(const Convolution<std::uint16_t>& operation) {
  convolve_whole(operation);
}

void convolve_f32(const Convolution<float>& operation) {
  convolve_in<float>(
      operation, {operation.kernel, operation.divisor, std::numeric_limits<double>::infinity()});
}

}  // namespace starling::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starling::cpu {

HWY_EXPORT(convolve_u8);
HWY_EXPORT(convolve_u16);
HWY_EXPORT(convolve_f32);

void run(const Convolution<std::uint8_t>& operation) {
  HWY_DYNAMIC_DISPATCH(convolve_u8)(operation);
}

void run(const Convolution<std::uint16_t>& operation) {
  HWY_DYNAMIC_DISPATCH(convolve_u16)(operation);
}

void run(const Convolution<float>& operation) {
  HWY_DYNAMIC_DISPATCH(convolve_f32)(operation);
}

}  // namespace starling::cpu
#endif
