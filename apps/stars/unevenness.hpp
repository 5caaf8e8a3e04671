#pragma once

#include <starling/view.hpp>

#include "stars/gaussian.hpp"

namespace starling::stars {

/// How far the residuals around a model are from level, beyond their noise. It needs no
/// estimate of the sky, which beside a step in the sky is what raises false stars.
float unevenness(View<const float> residuals, const Gaussian& model);

}  // namespace starling::stars
