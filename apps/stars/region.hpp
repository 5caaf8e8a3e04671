#pragma once

#include <cmath>

#include "apps/shared_image.hpp"

namespace starling::stars {

/// The pixels within `reach` of the one nearest to a position.
inline Range around(double position, Index reach) {
  const Index nearest = std::llround(position);
  return {nearest - reach, nearest + reach + 1};
}

inline Region widened(Region region, Index halo) {
  return {region.columns.widened(halo), region.rows.widened(halo)};
}

inline Region within(Region region, Region bounds) {
  return {region.columns.within(bounds.columns), region.rows.within(bounds.rows)};
}

/// The pixels of `part`, from a view that shows `shown`.
template <class T>
View<T> part_of(View<T> pixels, Region shown, Region part) {
  return pixels.part(part.rows.shifted(-shown.rows.begin),
                     part.columns.shifted(-shown.columns.begin));
}

}  // namespace starling::stars
