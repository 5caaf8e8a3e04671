#include "stars/plateaus.hpp"

namespace starling::stars {
namespace {

Plateau flood(View<const float> pixels, float level, Pixel start, Grid<std::uint8_t>& seen) {
  Region bounds{{start.x, start.x + 1}, {start.y, start.y + 1}};
  double area = 0;
  double sum_x = 0;
  double sum_y = 0;
  seen(start.y, start.x) = 1;
  for (std::vector<Pixel> open{start}; !open.empty();) {
    const auto [x, y] = open.back();
    open.pop_back();
    area += 1;
    sum_x += x;
    sum_y += y;
    bounds = {
        {std::min<Index>(bounds.columns.begin, x), std::max<Index>(bounds.columns.end, x + 1)},
        {bounds.rows.begin, std::max<Index>(bounds.rows.end, y + 1)}};
    for (int row = std::max(y - 1, 0); row <= y + 1 && row < pixels.rows(); ++row) {
      for (int column = std::max(x - 1, 0); column <= x + 1 && column < pixels.columns();
           ++column) {
        if (pixels(row, column) >= level && std::exchange(seen(row, column), 1) == 0) {
          open.push_back({column, row});
        }
      }
    }
  }
  return {static_cast<float>(sum_x / area), static_cast<float>(sum_y / area),
          static_cast<float>(area), bounds};
}

}  // namespace

std::vector<Plateau> find_plateaus(View<const float> pixels, std::span<const float> row_maxima,
                                   float level) {
  std::vector<Plateau> plateaus;
  Grid<std::uint8_t> seen;
  for (int y = 0; y < pixels.rows(); ++y) {
    if (row_maxima[y] < level) continue;
    if (plateaus.empty()) seen = Grid<std::uint8_t>(pixels.rows(), pixels.columns(), 0);
    for (int x = 0; x < pixels.columns(); ++x) {
      if (pixels(y, x) >= level && seen(y, x) == 0)
        plateaus.push_back(flood(pixels, level, {x, y}, seen));
    }
  }
  return plateaus;
}

}  // namespace starling::stars
