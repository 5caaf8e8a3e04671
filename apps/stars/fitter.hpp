#pragma once

#include <optional>

#include "stars/seeing.hpp"
#include "stars/sky.hpp"
#include "stars/source.hpp"

namespace starling::stars {

/// Least squares for one source at a time. The pixels are the image less the models of all sources,
/// so each is fitted with its neighbours out of the way.
class Fitter {
 public:
  Fitter(View<float> pixels, const Sky& sky, const Seeing& seeing);

  /// Notes a new estimate of the sky, from which `subtracted` of the source's flux was missing.
  void meet_sky(Source& source, float subtracted) const;

  void place(const Source& source) const;
  /// Gives the source's light back to the pixels.
  void remove(Source& source) const;
  /// One Gauss-Newton step in position, amplitude and shape. It is not taken if it is lost in the
  /// noise, or changes the model by less than the share `tolerance`.
  void step(Source& source, float tolerance = 0.003F) const;

  /// If a new source is a hot pixel or a cosmic ray, wipes it from the pixels and returns true.
  bool repair_spike(const Source& source) const;

  /// If two stars explain an elongated source better than one, makes it the first and returns the
  /// second. `odds` is how much likelier a pair is beforehand, as a logarithm.
  std::optional<Source> split(Source& source, float odds) const;

 private:
  static SkyPlane sky_under(const Source& source);
  Shape bounded(Shape shape, const Source& source) const;
  float widest_variance(const Source& source) const;
  float misfit(const Gaussian& around) const;
  float pixel_noise(const Source& source) const;

  View<float> pixels_;
  const Sky& sky_;
  const Seeing& seeing_;
  float filter_sigma_;
};

}  // namespace starling::stars
