#pragma once

#include "io/catalog.hpp"
#include "stars/fitter.hpp"
#include "stars/plateaus.hpp"
#include "stars/relief.hpp"

namespace starling::stars {

/// The search of one piece of the image, in rounds. Each round filters what is left of the pixels,
/// takes its peaks as new sources, fits them and subtracts them. That uncovers their fainter
/// neighbours, and rids the next round's sky and noise of their light.
///
/// Coordinates are the tile's own. Its memory is kept from one search to the next.
class Tile {
 public:
  void search(View<const float> light, const Seeing& seeing, Device& device);

  /// The sources that look like stars.
  std::vector<Source> stars() const;
  /// A row of the catalogue for one of them.
  Star measure(const Source& source) const;

  /// The pixels less every source's model, with NaN for a blank.
  View<const float> residuals() const { return pixels_.view().part({0, height_}, {0, width_}); }
  const Relief& relief() const { return relief_; }
  /// The level at which the tile's pixels clip, or infinity.
  float saturation() const { return saturation_; }

 private:
  View<float> pixels() { return pixels_.view().part({0, height_}, {0, width_}); }
  Fitter fitter() { return {pixels(), relief_.sky(), seeing_}; }

  void load(View<const float> light, const Seeing& seeing);
  bool worth_another_round(Index before) const;
  void add(const Source& source);
  std::vector<Plateau> saturated_patches();
  void add_saturated_stars();
  void add_peaks();
  float glare(float x, float y) const;
  void fit();
  void split_pairs();
  void merge_twins();
  void index_sources();

  bool is_streak(const Source& source) const;
  bool is_star(const Source& source) const;
  float blank_share(const Gaussian& model, float sigmas) const;

  Seeing seeing_;
  Index height_ = 0;
  Index width_ = 0;
  Grid<float> pixels_;
  std::vector<float> row_maxima_;
  bool has_blanks_ = false;
  float saturation_ = 0;
  Relief relief_;

  std::vector<Source> sources_;
  std::vector<Plateau> large_plateaus_;
  Neighbourhood neighbourhood_;
  int round_ = 0;
};

}  // namespace starling::stars
