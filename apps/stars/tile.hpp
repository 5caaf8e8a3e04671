#pragma once

#include <array>

#include <starling/device.hpp>

#include "io/catalog.hpp"
#include "stars/fitter.hpp"
#include "stars/noise.hpp"
#include "stars/plateaus.hpp"

namespace starling::stars {

/// The search of one piece of the image, in rounds. Each round filters what is left of the pixels,
/// takes its peaks as new sources, fits them and subtracts them. That uncovers their fainter
/// neighbours, and rids the next round's sky and noise of their light.
///
/// Coordinates are the tile's own. Its memory is kept from one search to the next.
class Tile {
 public:
  void load(View<const float> light, const Seeing& seeing);

  /// Subtracts the sky, and returns the operation that must run before `examine`.
  MatchedFilter prepare();
  void examine();
  bool finished() const { return finished_; }

  /// The sources that look like stars.
  std::vector<Source> stars() const;
  /// A row of the catalogue for one of them.
  Star measure(const Source& source) const;

  /// The pixels less every source's model, with NaN for a blank.
  View<const float> residuals() const { return pixels_.view().part({0, height_}, {0, width_}); }
  const Sky& sky() const { return sky_; }
  const Noise& noise() const { return noise_; }
  /// The level at which the tile's pixels clip, or infinity.
  float saturation() const { return saturation_; }

 private:
  View<float> pixels() { return pixels_.view().part({0, height_}, {0, width_}); }
  View<const float> filtered() const {
    return filtered_.view().part({1, height_ + 1}, {1, width_ + 1});
  }
  View<float> flat();

  void add(const Source& source);
  void add_saturated_stars();
  void add_peaks();
  bool repair_spike(Pixel near, float noise);
  float glare(float x, float y) const;
  bool on_ridge(const Source& peak) const;
  std::array<float, 16> ring(const Gaussian& model, float widths) const;
  void fit();
  void split_pairs();
  void merge_twins();
  void index_sources();

  bool is_star(const Source& source) const;
  float prominence(const Source& source) const;
  float blank_share(const Gaussian& model, float sigmas) const;

  Seeing seeing_;
  Index height_ = 0;
  Index width_ = 0;
  std::vector<float> taps_;
  Grid<float> pixels_;
  Grid<float> flat_;      // with a margin of zeros for the filter
  Grid<float> filtered_;  // with a margin of one pixel
  std::vector<float> row_maxima_;
  Sky sky_;
  Noise noise_;
  float saturation_ = 0;

  std::vector<Source> sources_;
  std::vector<Plateau> large_plateaus_;
  Neighbourhood neighbourhood_;
  int round_ = 0;
  bool finished_ = false;
};

/// Takes loaded tiles through all their rounds, on the rank's threads and its device.
void search(std::span<Tile> tiles, Device& device);

}  // namespace starling::stars
