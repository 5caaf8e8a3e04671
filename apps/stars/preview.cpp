#include "stars/preview.hpp"

#include <array>

namespace starling::stars {
namespace {

constexpr Index longest_side = 1920;
constexpr Index zoom_up_to = 1024;
constexpr Index pixels_per_ring = 250;

using Colour = std::array<std::uint8_t, 3>;
constexpr Colour blank_colour{20, 20, 70};
constexpr Colour mask_colour{255, 150, 30};

Colour colour_of(const Star& star) {
  if ((star.flags & Star::extended) != 0) return {90, 200, 255};
  if ((star.flags & Star::saturated) != 0) return {255, 80, 80};
  return star.flags != 0 ? Colour{255, 200, 60} : Colour{80, 255, 120};
}

void blend(Colour& pixel, Colour paint, double opacity) {
  for (std::size_t channel = 0; channel < pixel.size(); ++channel) {
    pixel[channel] =
        static_cast<std::uint8_t>(std::lround(std::lerp(pixel[channel], paint[channel], opacity)));
  }
}

/// An asinh stretch between two percentiles, which shows the sky's grain and the bright stars.
class Stretch {
 public:
  explicit Stretch(std::span<const CellSum> cells) {
    std::vector<float> values;
    for (const CellSum& cell : cells) {
      if (std::isfinite(cell.sum / cell.count)) values.push_back(cell.sum / cell.count);
    }
    if (values.empty()) return;
    const auto quantile = [&](double share) -> double {
      const auto place =
          values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
      std::ranges::nth_element(values, place);
      return *place;
    };
    black_ = quantile(0.01);
    const double sky = quantile(0.5) - black_;
    const double white = std::max(quantile(0.999) - black_, 8 * sky / 3);
    range_ = white > 0 ? white : std::max(quantile(1) - black_, 1e-30);
    bend_ = std::clamp(range_ / std::max(4 * sky, 1e-30), 0.1, 30.0);
  }

  Colour operator()(CellSum cell) const {
    const double value = cell.sum / cell.count;
    if (!std::isfinite(value)) return blank_colour;
    const double share = std::clamp((value - black_) / range_, 0.0, 1.0);
    const auto grey =
        static_cast<std::uint8_t>(255 * std::asinh(bend_ * share) / std::asinh(bend_));
    return {grey, grey, grey};
  }

 private:
  double black_ = 0;
  double range_ = 1;
  double bend_ = 1;
};

void draw_ring(View<Colour> picture, double x, double y, double radius, Colour colour) {
  const auto around = [&](double centre, Index size) {
    return Range{std::lround(centre - radius - 1), std::lround(centre + radius + 2)}.within(
        {0, size});
  };
  const Range rows = around(y, picture.rows());
  const Range columns = around(x, picture.columns());
  for (Index row = rows.begin; row < rows.end; ++row) {
    for (Index column = columns.begin; column < columns.end; ++column) {
      const double distance =
          std::hypot(static_cast<double>(column) - x, static_cast<double>(row) - y);
      blend(picture(row, column), colour, 0.85 * std::max(0.0, 1 - std::abs(distance - radius)));
    }
  }
}

}  // namespace

Shrinker::Shrinker(Block region)
    : region_(region),
      factor_(divide_up(std::max(region.columns.size(), region.rows.size()), longest_side)) {}

Preview::Preview(OutputFile& file, Block region)
    : shrinker_(region),
      light_(shrinker_.rows_of(region.rows).size(), shrinker_.columns(), {}),
      zoom_(std::max<Index>(1, zoom_up_to / std::max(light_.rows(), light_.columns()))),
      picture_{.width = light_.columns() * zoom_, .height = light_.rows() * zoom_, .channels = 3},
      path_(file.path()),
      writer_(ImageWriter::open(file, picture_, picture_.height)) {}

void Preview::add(Grid<CellSum>& cells, Range rows, std::span<const CellSum> sums) {
  if (cells.rows() == 0) cells = Grid<CellSum>(light_.rows(), light_.columns(), {});
  rows_begun_ = shrinker_.rows_of(rows).end;
  CellSum* cell = cells.view().part(shrinker_.rows_of(rows)).data();
  for (const CellSum& more : sums) {
    *cell = {cell->sum + more.sum, cell->count + more.count};
    ++cell;
  }
}

void Preview::add_stars(std::span<const Star> stars) {
  const Index most = std::max<Index>(100, picture_.width * picture_.height / pixels_per_ring);
  for (const Star& star : stars) {
    stars_.push_back(star);
    std::ranges::push_heap(stars_, std::greater(), &Star::flux);
    if (std::ssize(stars_) <= most) continue;
    std::ranges::pop_heap(stars_, std::greater(), &Star::flux);
    stars_.pop_back();
  }
}

void Preview::save(ByteWriter& state) const {
  state.put(rows_begun_);
  for (const Grid<CellSum>* cells : {&light_, &mask_}) {
    const Index count = std::min(rows_begun_, cells->rows()) * cells->columns();
    state.put_all(cells->values().first(narrow<std::size_t>(count)));
  }
  state.put_all(stars_);
}

void Preview::restore(ByteReader& state) {
  rows_begun_ = state.get<Index>();
  for (Grid<CellSum>* cells : {&light_, &mask_}) {
    const std::vector<CellSum> sums = state.get_all<CellSum>();
    if (std::ssize(sums) > light_.rows() * light_.columns()) {
      throw Error("the checkpoint has a preview of another size");
    }
    if (sums.empty()) continue;
    *cells = Grid<CellSum>(light_.rows(), light_.columns(), {});
    std::ranges::copy(sums, cells->values().begin());
  }
  stars_ = state.get_all<Star>();
}

void Preview::finish() {
  const Stretch stretch(light_.values());
  Grid<Colour> picture(picture_.height, picture_.width);
  for (Index y = 0; y < picture.rows(); ++y) {
    for (Index x = 0; x < picture.columns(); ++x) {
      picture(y, x) = stretch(light_(y / zoom_, x / zoom_));
      const CellSum mask = mask_.rows() > 0 ? mask_(y / zoom_, x / zoom_) : CellSum{};
      if (mask.sum > 0) blend(picture(y, x), mask_colour, 0.45 * mask.sum / mask.count / 255);
    }
  }
  const double scale = static_cast<double>(zoom_) / static_cast<double>(shrinker_.factor());
  const auto place = [&](double coordinate, Range shown) {
    return (coordinate - static_cast<double>(shown.begin) + 0.5) * scale - 0.5;
  };
  for (const Star& star : stars_) {
    draw_ring(picture.view(), place(star.x, shrinker_.region().columns),
              place(star.y, shrinker_.region().rows), std::max(2.5, (1 + 1.2 * star.fwhm) * scale),
              colour_of(star));
  }

  writer_->append(encode_band(path_, picture_, as_bytes(picture.view())));
  writer_->finish();
}

}  // namespace starling::stars
