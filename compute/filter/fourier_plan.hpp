#pragma once

#include <optional>

#include <starling/view.hpp>

#include "compute/convolution_plan.hpp"

namespace starling {

/// A kernel that is applied to whole-number samples by Fourier transforms of tiles.
///
/// A transform's rounding depends on where the tiles lie. So the weights become whole multiples of
/// a step, coarse enough that this rounding stays below half a step. Rounding it away leaves the
/// exact sum, however the image is cut and on any processor.
struct FourierPlan {
  struct Digit {
    Grid<double> weights;  ///< In steps.
    double step = 1;       ///< A power of two, so whole weights stay as they are.
  };

  /// Nothing if `direct` is both faster and precise enough.
  static std::optional<FourierPlan> of(View<const float> kernel, float divisor,
                                       const ConvolutionPlan& direct, int sample_bytes);

  /// The side of tile that covers `length` results along an axis with the least work.
  static Index tile_side(Index length, Index kernel_side);

  /// They add up to the kernel, within a quarter of a level of any result. One is enough unless a
  /// few weights tower over the rest.
  std::vector<Digit> digits;
};

}  // namespace starling
