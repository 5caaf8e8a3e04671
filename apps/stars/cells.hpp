#pragma once

#include <vector>

#include <starling/view.hpp>

namespace starling::stars {

/// Converts between a tile's pixels and the coarser ones that each average `factor` of them a side.
struct Binning {
  explicit Binning(Index pixels = 1) : factor(pixels), scale(1 / static_cast<float>(pixels)) {}

  float coarse(float position) const { return (position + 0.5F) * scale - 0.5F; }
  float fine(float position) const { return (position + 0.5F) / scale - 0.5F; }

  Index factor;
  float scale;
};

/// One axis of a tile, cut into cells of nearly equal size.
class CellAxis {
 public:
  /// Where a position lies between the centres of two cells. Beyond the outermost centres, `share`
  /// leaves [0, 1], so a slope carries on to the edge.
  struct Between {
    int first;
    int second;
    float share;
  };

  CellAxis() = default;
  CellAxis(Index length, Index cell) {
    const Index count = std::max<Index>(1, (length + cell / 2) / cell);
    for (Index i = 0; i <= count; ++i) bounds_.push_back(static_cast<int>(length * i / count));
    cells_per_pixel_ = static_cast<float>(count) / static_cast<float>(length);
  }

  int size() const { return static_cast<int>(bounds_.size()) - 1; }
  Range operator[](int cell) const { return {bounds_[cell], bounds_[cell + 1]}; }
  float cells_per_pixel() const { return cells_per_pixel_; }

  Between locate(float position) const {
    if (size() == 1) return {0, 0, 0};
    const int first =
        std::clamp(static_cast<int>((position + 0.5F) * cells_per_pixel_ - 0.5F), 0, size() - 2);
    return {first, first + 1, (position - centre(first)) / (centre(first + 1) - centre(first))};
  }

 private:
  float centre(int cell) const {
    return static_cast<float>(bounds_[cell] + bounds_[cell + 1] - 1) / 2;
  }

  std::vector<int> bounds_;
  float cells_per_pixel_ = 0;
};

inline float mix(float first, float second, float share) {
  return first + share * (second - first);
}

/// A sum for each cell of a tile, and the number of pixels in it.
struct CellTotals {
  CellAxis rows;
  CellAxis columns;
  Grid<float> sums;
  Grid<float> counts;

  void cover(Index height, Index width, Index cell) {
    rows = {height, cell};
    columns = {width, cell};
    sums.reshape(rows.size(), columns.size());
    counts.reshape(rows.size(), columns.size());
  }

  /// Fills a row of cells from the totals of its columns of pixels.
  void set_row(int row, const float* column_sums, const float* column_counts) {
    for (int column = 0; column < columns.size(); ++column) {
      float sum = 0;
      float count = 0;
      for (Index x = columns[column].begin; x < columns[column].end; ++x) {
        sum += column_sums[x];
        count += column_counts[x];
      }
      sums(row, column) = sum;
      counts(row, column) = count;
    }
  }

  /// The mean over a cell and those around it, or NaN if they are all empty.
  float pooled_mean(int row, int column) const {
    float sum = 0;
    float count = 0;
    for (int y = std::max(0, row - 1); y < std::min(rows.size(), row + 2); ++y) {
      for (int x = std::max(0, column - 1); x < std::min(columns.size(), column + 2); ++x) {
        sum += sums(y, x);
        count += counts(y, x);
      }
    }
    return sum / count;
  }
};

}  // namespace starling::stars
