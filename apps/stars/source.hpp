#pragma once

#include <vector>

#include <starling/view.hpp>

#include "stars/gaussian.hpp"

namespace starling::stars {

/// Something found in a tile, whose model has been taken out of the tile's pixels.
struct Source {
  Gaussian model;
  /// The shape that its pixels alone suggest. The model's is drawn towards a typical star's.
  Shape measured;
  float noise = 0;  ///< Of the filtered image, here.
  SkyPlane sky;     ///< As last estimated.
  SkyPlane sky_response;
  float flux_under_sky = 0;  ///< The model's flux at that estimate.
  float travelled = 0;       ///< How far the fit has moved it in this round, in sigmas.
  float plateau_radius = 0;  ///< Of its saturated pixels.
  bool fitted = true;        ///< Not so a plateau that is too large to tell from the sky.
  bool split = false;        ///< One of a pair that was first taken for one star.
  bool settled = false;      ///< Its last step changed nothing that matters.
  bool gone = false;

  bool saturated() const { return plateau_radius > 0; }
  float snr(float filter_sigma) const { return model.filtered_peak(filter_sigma) / noise; }
};

/// Finds the sources near a point.
class Neighbourhood {
 public:
  /// Forgets all sources. `reach` is the distance that `for_each_near` covers at least.
  void cover(Index height, Index width, float reach) {
    per_pixel_ = 1 / reach;
    first_ = Grid<int>(bucket(static_cast<float>(height)) + 1,
                       bucket(static_cast<float>(width)) + 1, none);
    next_.clear();
  }

  /// Sources are numbered in the order they are added.
  void add(float x, float y) {
    next_.push_back(std::exchange(first_(bucket(y), bucket(x)), static_cast<int>(next_.size())));
  }

  template <class Visit>
  void for_each_near(float x, float y, Visit visit) const {
    const Range rows = Range{bucket(y) - 1, bucket(y) + 2}.within({0, first_.rows()});
    const Range columns = Range{bucket(x) - 1, bucket(x) + 2}.within({0, first_.columns()});
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index column = columns.begin; column < columns.end; ++column) {
        for (int index = first_(row, column); index != none; index = next_.data()[index]) {
          visit(static_cast<std::size_t>(index));
        }
      }
    }
  }

 private:
  static constexpr int none = -1;

  int bucket(float position) const { return std::max(0, static_cast<int>(position * per_pixel_)); }

  float per_pixel_ = 1;
  Grid<int> first_;
  std::vector<int> next_;
};

}  // namespace starling::stars
