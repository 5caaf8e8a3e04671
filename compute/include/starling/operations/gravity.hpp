#pragma once

#include <cstdint>
#include <string_view>
#include <tuple>

#include <starling/view.hpp>

namespace starling {

/// Which sources act on target `i`. The last two are for bodies acting on one another, where source
/// `i` is target `i`.
enum class Sources : std::int32_t { all, after_target, before_target };

/// A sum over sources for each target, with G = 1. Each term is added to what `sums` holds, in the
/// order of the sources, so cutting them into consecutive operations changes no bit. Massless
/// sources are passed over. A target right on a source, without softening, gets no finite sum.
///
/// Choose units in which distances lie within 1e±10 in single precision, and 1e±18 in double.
template <class T, Index components>
struct GravitySum {
  View<const T> targets;  ///< Rows x, y and z, with a column for each body.
  View<const T> sources;  ///< Rows x, y, z and mass.
  View<T> sums;           ///< A row for each component, and a column for each target.
  T softening = 0;        ///< The length ε.
  Sources acting = Sources::all;

  void check() const {
    if (targets.rows() != 3 || sources.rows() != 4 || sums.rows() != components ||
        sums.columns() != targets.columns() ||
        (acting != Sources::all && sources.columns() != targets.columns())) {
      throw Error("a gravity operation needs a position and a sum for each target");
    }
  }

  /// The sources that act on a target.
  Range sources_of(Index target) const {
    return {acting == Sources::after_target ? target + 1 : 0,
            acting == Sources::before_target ? target : sources.columns()};
  }
};

/// Adds m r / (r² + ε²)^1.5, where r points from the target to the source. T is float or double.
template <class T>
struct Accelerations : GravitySum<T, 3> {
  static constexpr std::string_view name = "accelerations";
};

/// Adds m / (r² + ε²)^0.5: the depth of the potential that matches the accelerations.
struct Potentials : GravitySum<double, 1> {
  static constexpr std::string_view name = "potentials";
};

using GravityOperations = std::tuple<Accelerations<float>, Accelerations<double>, Potentials>;

}  // namespace starling
