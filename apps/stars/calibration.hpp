#pragma once

#include <optional>

#include "apps/shared_image.hpp"
#include "stars/seeing.hpp"

namespace starling::stars {

/// Searches a sample of the image to learn the stars' shape and wings, the level at which they clip
/// and the threshold to use. A given width or threshold is kept. For rank 0.
Seeing calibrate(SharedImage& image, Device& device, std::optional<double> fwhm,
                 std::optional<double> threshold);

}  // namespace starling::stars
