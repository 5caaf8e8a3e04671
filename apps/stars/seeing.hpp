#pragma once

#include <bit>
#include <cstdint>
#include <limits>

#include <starling/view.hpp>

#include "stars/gaussian.hpp"

namespace starling::stars {

constexpr float narrowest_fwhm = 0.75F;
constexpr float widest_fwhm = 32;

/// What the stars of one image look like, and so how to search it. Rank 0 measures it on a sample.
struct Seeing {
  /// The Gaussian that best fits a typical star.
  Shape star = Shape::round(3 / fwhm_per_sigma);
  /// 0 while `star` is a guess, by which nothing may be split or called too sharp.
  std::int32_t measured = 0;
  /// The flux in a star's wings, as a share of the Gaussian's.
  float wings = 0;
  /// The true profile's flux, peak and width over those of the Gaussian fitted to it.
  float flux_factor = 1;
  float peak_factor = 1;
  float width_factor = 1;

  /// The side of a sky cell in units of `filter_sigma`.
  float sky_sigmas = 13;
  /// The least sigma, in coarse pixels, that binning may leave a star.
  float binned_sigma = 1;
  float threshold = 5;
  float saturation = std::numeric_limits<float>::infinity();
  float quantum = 0;  ///< The step between stored values.

  /// Narrower than this, a filter would be one pixel.
  float filter_sigma() const { return std::max(0.6F, star.sigma()); }
  /// How many times weaker white noise is after the filter.
  float noise_reduction() const { return 2 * std::sqrt(pi) * filter_sigma(); }
  /// How many pixels a side are averaged into one for detection: a power of two.
  Index bin_factor() const {
    return std::bit_floor(
        std::max(1U, static_cast<unsigned>(std::sqrt(star.minor()) / binned_sigma)));
  }
  /// The side of the cells in which the sky is averaged: wide against a star, and narrow enough to
  /// follow a nebula.
  Index sky_cell() const { return std::max(8L, std::lround(sky_sigmas * filter_sigma())); }
  /// Enough for a star on a tile's border to have its neighbours and its sky around it.
  Index halo() const { return std::max(16L, std::lround(10 * filter_sigma())); }
};

}  // namespace starling::stars
