#pragma once

#include <array>

#include "stars/tile.hpp"

namespace starling::stars {

/// The mean radial profile of bright stars. Real stars have wings that a Gaussian misses, and this
/// says by how much a fitted Gaussian's flux, peak and width must be corrected for them.
class Profile {
 public:
  void add(const Tile& tile, const Source& star, float filter_sigma);
  /// Sets the three factors of `seeing`. They stay 1 unless the wings are significant.
  void correct(Seeing& seeing) const;

 private:
  /// Means over a ring, with radii in units of the star's sigma and values in those of its
  /// amplitude.
  struct Ring {
    double weight = 0;
    double squared_radius = 0;
    double value = 0;
  };
  struct Moffat;

  Moffat fit(double softness) const;

  std::array<Ring, 30> rings_{};
};

}  // namespace starling::stars
