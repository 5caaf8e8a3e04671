#pragma once

#include "stars/cells.hpp"
#include "stars/median.hpp"
#include "stars/pixel_kernels.hpp"
#include "stars/seeing.hpp"

namespace starling::stars {

/// The standard deviation of a filtered tile, place by place. It is measured after the filter, so
/// it holds for correlated noise too, and it rises where the sky has structure as fine as a star.
class Noise {
 public:
  /// `least` is the noise of a tile that has none.
  /// Sizes and views are in binned pixels, and only `at` is in the tile's own.
  void cover(Index height, Index width, float filter_sigma, float least, Binning binning);
  /// Each call starts from the last one's estimate. The result is multiplied by `correction`.
  void estimate(View<const float> filtered, View<const float> flat, float correction);

  float at(float x, float y) const;
  /// The median over the tile.
  float typical() const { return median({sigmas_.values().begin(), sigmas_.values().end()}); }
  /// The local maxima that stand above about `sigmas` times the noise.
  std::vector<Pixel> maxima(View<const float> filtered, float sigmas);

 private:
  void add_up(View<const float> filtered, View<const float> flat, Index row_step, float smooth);
  void spread_row(int row, float factor);

  Binning binning_;
  CellTotals cells_;
  Grid<float> sigmas_;
  Grid<float> lines_;  // three rows of scratch
  Index row_step_ = 1;
  float least_ = 0;
  bool estimated_ = false;
};

}  // namespace starling::stars
