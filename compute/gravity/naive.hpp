#pragma once

#include <cmath>

#include <starling/operations/gravity.hpp>

namespace starling::naive {

template <class T, Index components>
void run(const GravitySum<T, components>& operation) {
  const auto& [targets, sources, sums, softening, acting] = operation;
  for (Index i = 0; i < targets.columns(); ++i) {
    const Range range = operation.sources_of(i);
    for (Index j = range.begin; j < range.end; ++j) {
      const double mass = sources(3, j);
      if (mass == 0) continue;
      const auto r = [&](Index axis) {
        return static_cast<double>(operation.sources(axis, j)) - operation.targets(axis, i);
      };
      const double distance = std::hypot(std::hypot(r(0), r(1), r(2)), double{softening});
      for (Index axis = 0; axis < components; ++axis) {
        const double term =
            components == 1 ? mass / distance : mass * r(axis) / (distance * distance * distance);
        sums(axis, i) += static_cast<T>(term);
      }
    }
  }
}

}  // namespace starling::naive
