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
  /// One Gauss-Newton step in position, amplitude and shape, unless it is lost in the noise.
  void step(Source& source) const;
  /// A step for each source that has not settled. It is not taken if it changes the model by less
  /// than the share `tolerance`.
  void sweep(std::span<Source> sources, float tolerance) const;
  static constexpr float fine_tolerance = 0.003F;

  /// If two stars explain an elongated source better than one, makes it the first and returns the
  /// second. `crowding` is how many other sources lie within three sigmas of one, on average.
  std::optional<Source> split(Source& source, float crowding) const;

  /// If one star explains two close sources about as well, makes the heir that star.
  void join(Source& heir, Source& twin) const;

 private:
  struct Step {
    Gaussian next;
    float size = 0;  ///< Squared, and relative to the model.
    float snr = 0;
  };

  Step propose(Source& source, const Moments& moments) const;
  void take(Source& source, const Step& step, float tolerance) const;
  SkyPlane sky_under(const Source& source) const;
  Shape bounded(Shape shape) const;
  float widest_variance() const;
  float misfit(const Gaussian& whole) const;
  float pixel_noise(const Source& source) const;

  View<float> pixels_;
  const Sky& sky_;
  const Seeing& seeing_;
  float filter_sigma_;
};

}  // namespace starling::stars
