#include "sky/star_field.hpp"

#include <cmath>

namespace starling {
namespace {

constexpr Index cells_per_star = 4;
constexpr double faintest_peak = 27;
constexpr double brightest_peak = 1500;
constexpr double slope = 1.2;  // the stars brighter than p number p to the minus this

double draw_peak(Random& random) {
  const double share = random.uniform(std::pow(faintest_peak / brightest_peak, slope), 1);
  return faintest_peak * std::pow(share, -1 / slope);
}

/// A coordinate in one of the `cells` that divide `pixels`.
double draw_place(Random& random, Index cell, Index cells, Index pixels, double fwhm) {
  const double size = static_cast<double>(pixels) / static_cast<double>(cells);
  const double margin = std::min(1.75 * fwhm, 0.4 * size);
  return static_cast<double>(cell) * size + random.uniform(margin, size - margin) - 0.5;
}

}  // namespace

StarField::StarField(const Scene& scene) : scene_(scene) {
  const Index cells = cells_per_star * std::max<Index>(scene.stars, 1);
  const double aspect = static_cast<double>(scene.width) / static_cast<double>(scene.height);
  columns_ =
      std::clamp<Index>(std::llround(std::sqrt(static_cast<double>(cells) * aspect)), 1, cells);
  rows_ = divide_up(cells, columns_);
}

std::vector<SkyStar> StarField::in_cell_row(Index row) const {
  Random random = scene_.random(Scene::Draw::star_rows, row);
  Index wanted = scene_.stars * (row + 1) / rows_ - scene_.stars * row / rows_;
  std::vector<SkyStar> stars;
  for (Index column = 0; wanted > 0; ++column) {
    if (random.below(columns_ - column) >= wanted) continue;
    --wanted;
    stars.push_back({.x = draw_place(random, column, columns_, scene_.width, scene_.fwhm),
                     .y = draw_place(random, row, rows_, scene_.height, scene_.fwhm),
                     .peak = draw_peak(random),
                     .warmth = random.uniform(-1, 1)});
  }
  return stars;
}

std::vector<SkyStar> StarField::in_rows(Range rows) const {
  rows = rows.within({0, scene_.height});
  std::vector<SkyStar> stars;
  const Index end = divide_up(rows.end * rows_, scene_.height);
  for (Index row = rows.begin * rows_ / scene_.height; row < end; ++row) {
    for (const SkyStar& star : in_cell_row(row)) {
      if (rows.contains(std::llround(star.y))) stars.push_back(star);
    }
  }
  return stars;
}

}  // namespace starling
