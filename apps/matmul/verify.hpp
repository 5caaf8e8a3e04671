#pragma once

#include <cstdint>

#include <starling/world.hpp>

#include "matmul/shares.hpp"

namespace starling::matmul {

/// The worst element that a check found. Its error is relative to the sum of the sizes of its
/// terms, which is what rounding errors scale with, and is infinite if it or a term is not finite.
struct Verdict {
  double error = 0;
  Index row = 0;
  Index column = 0;
};

/// Checks C in a time proportional to the sizes of the matrices. Collective.
template <class T>
Verdict verify(const World& world, const Plan& plan, Shares<T>& shares, std::uint64_t seed);

/// The largest error that rounding alone can cause.
template <class T>
double rounding_bound(const Plan& plan);

}  // namespace starling::matmul
