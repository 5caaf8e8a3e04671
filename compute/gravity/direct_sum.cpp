#include <array>
#include <cmath>
#include <vector>

#include "core/crowding.hpp"
#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gravity/direct_sum.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HWY_ARCH_ARM_V7
#include "gravity/armv7_pulls.hpp"
#endif

HWY_BEFORE_NAMESPACE();
namespace starling::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A lane holds one target, and the sources pass by one at a time. So no sum crosses lanes, and a
// target's bits do not depend on its neighbours in the vector.
//
// Square roots and divisions are slow. With y the processor's estimate of 1/r and e = 1 - r²y²,
//     m / r^p = y^p (m + c₁ m e + c₂ m e² + ...),
// the binomial series of (1 - e)^(-p/2). Each target keeps the terms that take the worst case of
// its estimate to a few units in the last place. Without terms, it divides.
#if HWY_TARGET == HWY_AVX3  // |e| < 1.3e-4
constexpr int single_terms = 1;
constexpr int double_terms = 3;
constexpr int vectors_in_tile = 4;
#elif HWY_TARGET == HWY_AVX2  // |e| < 7.4e-4
constexpr int single_terms = 1;
constexpr int double_terms = 4;
constexpr int vectors_in_tile = 2;
#elif HWY_ARCH_ARM            // |e| < 6.6e-3; ARMv7's sixteen registers hold one vector of targets
constexpr int single_terms = 2;
constexpr int double_terms = 0;
constexpr int vectors_in_tile = HWY_ARCH_ARM_A64 ? 2 : 1;
#else
constexpr int single_terms = 0;
constexpr int double_terms = 0;
constexpr int vectors_in_tile = 1;
#endif

template <class T>
constexpr int series_terms = sizeof(T) == sizeof(float) ? single_terms : double_terms;

/// Below this many pairs, waking the other threads takes longer than the work.
constexpr Index pairs_worth_threads = 20'000;

template <class T>
struct Source {
  std::array<T, 3> position;
  std::array<T, series_terms<T> + 1> series;  // m, c₁ m, c₂ m, ...
};

template <class T, Index components>
void pack(const GravitySum<T, components>& operation, std::vector<Source<T>>& packed) {
  constexpr double half_power = components == 1 ? 0.5 : 1.5;
  const View<const T> sources = operation.sources;
  packed.resize(narrow<std::size_t>(sources.columns() + 1));  // a loop may read one ahead
  for (Index j = 0; Source<T> & source : std::span(packed).first(packed.size() - 1)) {
    source.position = {sources(0, j), sources(1, j), sources(2, j)};
    double coefficient = 1;
    for (int k = 0; k <= series_terms<T>; ++k) {
      source.series[k] = static_cast<T>(coefficient) * sources(3, j);
      coefficient *= (half_power + k) / (k + 1);
    }
    ++j;
  }
}

template <class D, class V = hn::Vec<D>>
HWY_INLINE V estimate_inverse_root([[maybe_unused]] D d, V square) {
  if constexpr (sizeof(hn::TFromD<D>) == sizeof(float)) {
    return hn::ApproximateReciprocalSqrt(square);
  } else {
#if HWY_TARGET == HWY_AVX3  // Highway 1.0 has this estimate only for floats
    return V{_mm512_rsqrt14_pd(square.raw)};
#else
    const hn::Rebind<float, D> floats;
    return hn::PromoteTo(d, hn::ApproximateReciprocalSqrt(hn::DemoteTo(floats, square)));
#endif
  }
}

/// The source's mass over the distance, or over its cube.
template <bool cube, class D, class T, class V = hn::Vec<D>>
HWY_INLINE V strength(D d, const Source<T>& source, V square) {
  if constexpr (series_terms<T> == 0) {
    const V root = hn::Sqrt(square);
    return hn::Div(hn::Set(d, source.series[0]), cube ? hn::Mul(root, square) : root);
  } else {
    const V y = estimate_inverse_root(d, square);
    const V y2 = hn::Mul(y, y);
    const V e = hn::NegMulAdd(square, y2, hn::Set(d, T{1}));
    V series = hn::Set(d, source.series.back());
    for (int k = series_terms<T> - 1; k >= 0; --k) {
      series = hn::MulAdd(series, e, hn::Set(d, source.series[k]));
    }
    return hn::Mul(cube ? hn::Mul(y, y2) : y, series);
  }
}

/// Some targets and their sums, which stay in registers while the sources pass.
template <class T, Index components, int vectors>
class Tile {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr D d{};
  static constexpr Index lanes = hn::MaxLanes(d);

 public:
  static constexpr Index width = vectors * lanes;

  static void sum(const GravitySum<T, components>& operation, const Source<T>* sources,
                  Range targets) {
    Tile tile(operation, targets);
    const V softening = hn::Set(d, operation.softening * operation.softening);
    const Range first = operation.sources_of(targets.begin);
    const Range last = operation.sources_of(targets.end - 1);
    const auto add_to_some = [&](Range range, bool after) HWY_ATTR __attribute__((always_inline)) {
      for (Index j = range.begin; j < range.end; ++j) {
        const V place = hn::Set(d, static_cast<T>(static_cast<int>(j - targets.begin)));
        tile.add(sources[j], softening, [&](int vector, V sum, V before) HWY_ATTR {
          const V lane = hn::Iota(d, static_cast<T>(vector * lanes));
          return hn::IfThenElse(after ? hn::Lt(lane, place) : hn::Lt(place, lane), sum, before);
        });
      }
    };

    add_to_some({first.begin, last.begin}, true);
    tile.add_to_all(sources + last.begin, sources + first.end, softening);
    add_to_some({first.end, last.end}, false);
#pragma GCC unroll 3
    for (int axis = 0; axis < components; ++axis) {
      store(tile.sums_[axis], operation.sums, axis, targets);
    }
  }

 private:
  // Only with every index a constant does the compiler take the tile out of memory.
  HWY_INLINE Tile(const GravitySum<T, components>& operation, Range targets) {
#pragma GCC unroll 3
    for (int axis = 0; axis < 3; ++axis) load(operation.targets, axis, targets, at_[axis]);
#pragma GCC unroll 3
    for (int axis = 0; axis < components; ++axis) {
      load(operation.sums, axis, targets, sums_[axis]);
    }
  }

  HWY_INLINE void add_to_all(const Source<T>* source, const Source<T>* end, V softening) {
#if HWY_ARCH_ARM_V7
    float32x4_t sums[] = {sums_[0][0].raw, sums_[1][0].raw, sums_[2][0].raw};
    const float* const stop = end->position.data();
    for (const float* next = source->position.data(); next < stop;) {
      next = next[3] == 0 ? next + 6
                          : add_pulls(next, stop, hn::GetLane(softening),
                                      {at_[0][0].raw, at_[1][0].raw, at_[2][0].raw}, sums);
    }
    for (int axis = 0; axis < 3; ++axis) sums_[axis][0] = V(sums[axis]);
#else
    for (; source != end; ++source) {
      add(*source, softening, [](int, V sum, V) HWY_ATTR { return sum; });
    }
#endif
  }

  template <class Choose>
  HWY_INLINE void add(const Source<T>& source, V softening, Choose choose) {
    if (source.series[0] == 0) return;
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      V r[3];
      V square = softening;
      for (int axis = 0; axis < 3; ++axis) {
        r[axis] = hn::Sub(hn::Set(d, source.position[axis]), at_[axis][v]);
        square = hn::MulAdd(r[axis], r[axis], square);
      }
      const V pull = strength<components == 3>(d, source, square);
      for (int axis = 0; axis < components; ++axis) {
        const V before = sums_[axis][v];
        const V sum = components == 3 ? hn::MulAdd(pull, r[axis], before) : hn::Add(pull, before);
        sums_[axis][v] = choose(v, sum, before);
      }
    }
  }

  static HWY_INLINE void load(View<const T> from, Index row, Range columns, V (&to)[vectors]) {
    HWY_ALIGN std::array<T, width> padded{};
    std::copy_n(&from(row, columns.begin), std::min<Index>(columns.size(), width), padded.begin());
    for (int v = 0; v < vectors; ++v) to[v] = hn::Load(d, padded.data() + v * lanes);
  }

  static HWY_INLINE void store(const V (&from)[vectors], View<T> to, Index row, Range columns) {
    HWY_ALIGN std::array<T, width> padded;
    for (int v = 0; v < vectors; ++v) hn::Store(from[v], d, padded.data() + v * lanes);
    std::copy_n(padded.begin(), std::min<Index>(columns.size(), width), &to(row, columns.begin));
  }

  V at_[3][vectors];
  V sums_[components][vectors];
};

/// Stands in for a Tile where there are no vectors of doubles, as on ARMv7.
template <Index components>
struct OneTarget {
  static constexpr Index width = 1;

  static void sum(const GravitySum<double, components>& operation, const Source<double>* sources,
                  Range targets) {
    const Index i = targets.begin;
    const std::array at{operation.targets(0, i), operation.targets(1, i), operation.targets(2, i)};
    const double softening = operation.softening * operation.softening;
    const Range range = operation.sources_of(i);
    std::array<double, components> sums{};
    for (int axis = 0; axis < components; ++axis) sums[axis] = operation.sums(axis, i);
    // Each pull is added a turn late, while the divider works on the next root. Adding -0 changes
    // no sum.
    double pull = -0.0;
    std::array<double, 3> along{};
    const auto add_pull = [&] {
      for (int axis = 0; axis < components; ++axis) {
        sums[axis] += components == 3 ? pull * along[axis] : pull;
      }
    };
    for (const auto& [position, mass] : std::span(sources + range.begin, sources + range.end)) {
      if (mass[0] == 0) continue;
      const std::array r{position[0] - at[0], position[1] - at[1], position[2] - at[2]};
      const double square = softening + r[0] * r[0] + r[1] * r[1] + r[2] * r[2];
      const double root = std::sqrt(square);
      add_pull();
      pull = mass[0] / (root * (components == 3 ? square : 1));
      along = r;
    }
    add_pull();
    for (int axis = 0; axis < components; ++axis) operation.sums(axis, i) = sums[axis];
  }
};

template <class Wide, class Narrow, class T, Index components>
void sum_in_tiles(const GravitySum<T, components>& operation) {
  thread_local std::vector<Source<T>> packed;
  pack(operation, packed);
  const Source<T>* sources = packed.data();
  const Index count = operation.targets.columns();
  const Index wide_tiles = count / Wide::width;
  const Index rest = wide_tiles * Wide::width;
  const Index tiles = wide_tiles + divide_up(count - rest, Narrow::width);
  const auto sum_tile = [&](Index tile) {
    if (tile < wide_tiles) {
      Wide::sum(operation, sources, {tile * Wide::width, (tile + 1) * Wide::width});
    } else {
      const Index begin = rest + (tile - wide_tiles) * Narrow::width;
      Narrow::sum(operation, sources, {begin, std::min(begin + Narrow::width, count)});
    }
  };
  if (!repays_threads(count * operation.sources.columns(), pairs_worth_threads)) {
    for (Index tile = 0; tile < tiles; ++tile) sum_tile(tile);
    return;
  }
#pragma omp parallel for schedule(dynamic)
  for (Index tile = 0; tile < tiles; ++tile) sum_tile(tile);
}

template <class T, Index components>
void direct_sum(const GravitySum<T, components>& operation) {
  if constexpr (sizeof(T) == sizeof(double) && !HWY_HAVE_FLOAT64) {
    sum_in_tiles<OneTarget<components>, OneTarget<components>>(operation);
  } else {
    sum_in_tiles<Tile<T, components, vectors_in_tile>, Tile<T, components, 1>>(operation);
  }
}

void single_accelerations(const Accelerations<float>& operation) {
  direct_sum(operation);
}

void double_accelerations(const Accelerations<double>& operation) {
  direct_sum(operation);
}

void potentials(const Potentials& operation) {
  direct_sum(operation);
}

}  // namespace starling::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starling::cpu {

HWY_EXPORT(single_accelerations);
HWY_EXPORT(double_accelerations);
HWY_EXPORT(potentials);

void run(const Accelerations<float>& operation) {
  HWY_DYNAMIC_DISPATCH(single_accelerations)(operation);
}

void run(const Accelerations<double>& operation) {
  HWY_DYNAMIC_DISPATCH(double_accelerations)(operation);
}

void run(const Potentials& operation) {
  HWY_DYNAMIC_DISPATCH(potentials)(operation);
}

}  // namespace starling::cpu
#endif
