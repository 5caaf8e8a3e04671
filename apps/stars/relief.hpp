#pragma once

#include <array>

#include <starling/device.hpp>

#include "stars/noise.hpp"
#include "stars/sky.hpp"
#include "stars/source.hpp"

namespace starling::stars {

/// A tile as detection sees it: above its sky, and through the matched filter. Wide stars need no
/// fine pixels for that, so it is held at a coarser scale; positions are still the tile's.
class Relief {
 public:
  void cover(Index height, Index width, const Seeing& seeing, float least_noise);
  /// `fitted` sources have been taken out of the pixels.
  void update(View<const float> pixels, Index fitted, Device& device);

  const Sky& sky() const { return sky_; }
  const Noise& noise() const { return noise_; }

  /// The peaks above the threshold that are not on a ridge, as typical stars, the highest first.
  std::vector<Source> peaks();
  /// A source's height over the root mean square of the relief around it. A star's is large. That
  /// of a knot of an edge or a trail is not, nor that of a bump where the noise is underestimated.
  float prominence(const Gaussian& model) const;

 private:
  View<const float> shrink(View<const float> pixels);
  View<const float> filtered() const {
    return filtered_.view().part({1, height_ + 1}, {1, width_ + 1});
  }
  bool on_ridge(const Source& peak, Pixel top) const;
  std::array<float, 16> ring(const Gaussian& model, float widths) const;

  Seeing seeing_;
  Binning binning_;
  Index height_ = 0;
  Index width_ = 0;
  std::vector<float> taps_;
  Grid<float> binned_;
  Grid<float> flat_;      // with a margin of zeros for the filter
  Grid<float> filtered_;  // with a margin of one pixel
  Sky sky_;
  Noise noise_;
};

}  // namespace starling::stars
