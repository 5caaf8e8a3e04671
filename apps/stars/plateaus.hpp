#pragma once

#include <vector>

#include "stars/pixel_kernels.hpp"
#include "stars/region.hpp"

namespace starling::stars {

/// A connected patch of saturated pixels.
struct Plateau {
  float x = 0;
  float y = 0;
  float area = 0;
  Region bounds;

  float radius() const { return std::sqrt(area / pi); }
};

/// The patches of pixels at or above `level`. `row_maxima` spares the search most rows.
std::vector<Plateau> find_plateaus(View<const float> pixels, std::span<const float> row_maxima,
                                   float level);

}  // namespace starling::stars
