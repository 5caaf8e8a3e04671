#include "stars/relief.hpp"

#include <numeric>

namespace starling::stars {
namespace {

/// The taps that, after binning, make up a filter of width `sigma`.
std::vector<float> gaussian_taps(float sigma, Binning binning) {
  const auto factor = static_cast<float>(binning.factor);
  const float rest = std::sqrt(square(sigma) - (square(factor) - 1) / 12) / factor;
  std::vector<float> taps;
  for (Index k = 0; k <= std::lround(3 * rest); ++k) {
    taps.push_back(std::exp(-square(static_cast<float>(k) / rest) / 2));
  }
  const float sum = 2 * std::accumulate(taps.begin(), taps.end(), 0.0F) - taps[0];
  for (float& tap : taps) tap /= sum;
  return taps;
}

/// The top of the Gaussian through three values around a maximum.
struct Summit {
  Summit(float before, float centre, float after) {
    // Noise can take a neighbour lower than any star's would be.
    const float left = std::log(std::max(before / centre, 0.2F));
    const float right = std::log(std::max(after / centre, 0.2F));
    offset = left + right < 0 ? (left - right) / (2 * (left + right)) : 0;
    log_rise = offset * (right - left) / 4;
    bend = -left - right;
  }
  float offset;
  float log_rise;
  float bend;  // one over the variance
};

std::vector<Source> highest_first(const std::vector<Source>& peaks) {
  std::vector<std::pair<float, std::uint32_t>> order;
  order.reserve(peaks.size());
  for (const Source& peak : peaks) order.emplace_back(-peak.model.amplitude, order.size());
  std::ranges::sort(order);
  std::vector<Source> sorted;
  sorted.reserve(peaks.size());
  for (const auto& [depth, index] : order) sorted.push_back(peaks[index]);
  return sorted;
}

}  // namespace

void Relief::cover(Index height, Index width, const Seeing& seeing, float least_noise) {
  seeing_ = seeing;
  binning_ = Binning(seeing.bin_factor());
  height_ = divide_up(height, binning_.factor);
  width_ = divide_up(width, binning_.factor);
  taps_ = gaussian_taps(seeing.filter_sigma(), binning_);
  gain_ = Gaussian{0, 0, 1, seeing.star}.filtered_peak(seeing.filter_sigma());
  bend_ = ((seeing.star + Shape::round(seeing.filter_sigma())) * square(binning_.scale)).inverse();
  const Index margin = std::ssize(taps_);
  flat_.reshape(height_ + 2 * margin, round_up(width_ + 2 * margin + slack, slack));
  for (Index y = 0; y < flat_.rows(); ++y) {
    const bool inside = y >= margin && y < margin + height_;
    std::fill_n(&flat_(y, 0), inside ? margin : flat_.columns(), 0.0F);
  }
  filtered_.reshape(height_ + 2, round_up(width_ + 2 + slack, slack));
  sky_.cover(height_, width_, std::lround(static_cast<float>(seeing.sky_cell()) * binning_.scale),
             binning_);
  noise_.cover(height_, width_, seeing.filter_sigma(), least_noise, binning_);
}

View<const float> Relief::shrink(View<const float> pixels) {
  binned_.reshape(divide_up(pixels.rows(), 2),
                  round_up(pixels.columns() / 2 + 1, slack) + 2 * slack);
  for (Index factor = 1; factor < binning_.factor; factor *= 2) {
    const View<float> half =
        binned_.view().part({0, divide_up(pixels.rows(), 2)}, {0, divide_up(pixels.columns(), 2)});
    halve(pixels, half);
    pixels = half;
  }
  return pixels;
}

void Relief::update(View<const float> pixels, Index fitted, Device& device) {
  const Index margin = std::ssize(taps_);
  const View<float> flat = flat_.view().part({margin, margin + height_}, {margin, margin + width_});
  const View<const float> binned = shrink(pixels);
  sky_.estimate(binned);
  sky_.subtract(binned, flat);
  for (Index y = 0; y < height_; ++y) std::fill_n(&flat(y, width_), margin, 0.0F);
  device.run(MatchedFilter{flat_.view().part({0, flat_.rows()}, {0, width_ + 2 * margin}),
                           filtered_.view().part({0, height_ + 2}, {0, width_ + 2}), taps_});

  // Each fit has soaked up the noise of a few square sigmas, which the estimate would miss.
  const float soaked = 5 * square(seeing_.filter_sigma()) * static_cast<float>(fitted) /
                       static_cast<float>(pixels.rows() * pixels.columns());
  noise_.estimate(filtered(), flat, 1 / std::sqrt(1 - std::min(soaked, 0.5F)));
}

Source Relief::source_at(Pixel top) const {
  const View<const float> image = filtered();
  const auto [x, y] = top;
  const Summit across(image(y, x - 1), image(y, x), image(y, x + 1));
  const Summit down(image(y - 1, x), image(y, x), image(y + 1, x));
  const float height = image(y, x) * std::exp(across.log_rise + down.log_rise);
  const Gaussian model{binning_.fine(static_cast<float>(x) + across.offset),
                       binning_.fine(static_cast<float>(y) + down.offset), height / gain_,
                       seeing_.star};
  const float noise = noise_.at(model.x, model.y);
  const float oddness =
      std::max(std::abs(across.bend / bend_.xx - 1), std::abs(down.bend / bend_.yy - 1));
  return {.model = model,
          .measured = model.shape,
          .noise = noise,
          .settled = oddness < std::max(0.06F, 4 * noise / height)};
}

std::vector<Source> Relief::summits(float snr) {
  std::vector<Source> summits;
  for (const Pixel top : noise_.maxima(filtered(), snr)) summits.push_back(source_at(top));
  return highest_first(summits);
}

std::vector<Source> Relief::peaks(float threshold) {
  const float sky_share =
      square(seeing_.noise_reduction() / static_cast<float>(seeing_.sky_cell()));
  std::vector<Source> peaks;
  // The top of a narrow peak can lie well above the pixels around it.
  for (const Pixel top : noise_.maxima(filtered(), 0.75F * threshold)) {
    const Source peak = source_at(top);
    const Gaussian& model = peak.model;
    const float height = model.amplitude * gain_;
    const float least = threshold * peak.noise * noise_.leniency(model.x, model.y);
    // At an edge, the sky's own error adds to the noise.
    const bool clear =
        height > 1.5F * least ||
        height > least * std::sqrt(1 + sky_share * (sky_.leverage(model.x, model.y) - 1));
    if (clear && !on_ridge(peak, top)) peaks.push_back(peak);
  }
  return highest_first(peaks);
}

bool Relief::is_level_under(const Source& source, float noise) const {
  const auto x = nearest(binning_.coarse(source.model.x) - 0.5F);
  const auto y = nearest(binning_.coarse(source.model.y) - 0.5F);
  if (x < 0 || y < 0 || x >= width_ || y >= height_) return false;
  const View<const float> image = filtered();
  const float most = std::max(std::max(std::abs(image(y, x)), std::abs(image(y, x + 1))),
                              std::max(std::abs(image(y + 1, x)), std::abs(image(y + 1, x + 1))));
  return most < 0.5F * noise;
}

std::vector<Point> Relief::troughs() const {
  std::vector<Point> points;
  const float typical = noise_.typical();
  if (noise_.highest() < 1.25F * typical) return points;
  const View<const float> image = filtered();
  const auto spacing = static_cast<int>(3 * seeing_.filter_sigma() * binning_.scale) + 1;
  const auto try_pixel = [&](int x, int y, int dx, int dy) {
    const float depth = image(y, x);
    if (depth < -3 * typical && depth < image(y - dy, x - dx) && depth <= image(y + dy, x + dx)) {
      points.push_back(
          {binning_.fine(static_cast<float>(x)), binning_.fine(static_cast<float>(y))});
    }
  };
  for (int y = 0; y < height_; ++y) {
    for (int x = 0; x < width_ && y % spacing == 0; ++x) try_pixel(x, y, 1, 0);
    for (int x = 0; x < width_; x += spacing) try_pixel(x, y, 0, 1);
  }
  return points;
}

Rings Relief::rings_of(const Gaussian& model) const {
  return {{binning_.coarse(model.x), binning_.coarse(model.y)},
          (model.shape + Shape::round(seeing_.filter_sigma())) * square(binning_.scale)};
}

std::array<float, 16> Relief::ring(const Gaussian& model, float widths) const {
  const Rings rings = rings_of(model);
  std::array<float, 16> values{};
  for (std::size_t turn = 0; turn < values.size(); ++turn) {
    const float value = value_at(filtered(), rings.point(compass[turn], widths));
    values[turn] = std::isnan(value) ? 0 : value;
  }
  return values;
}

/// Whether the light carries on from a peak in two directions, as along an edge, a trail or the
/// wing of a bright star. Taken as stars, such peaks would pave it over. A star between two others
/// passes in a later round, once they are subtracted.
bool Relief::on_ridge(const Source& peak, Pixel top) const {
  const float sigma = seeing_.filter_sigma();
  const float height = peak.model.filtered_peak(sigma);
  // Most peaks are bright and bend down in every direction about as a star does, which settles it.
  const View<const float> image = filtered();
  const auto bend = [&](int dx, int dy) {
    return 2 * image(top.y, top.x) - image(top.y - dy, top.x - dx) - image(top.y + dy, top.x + dx);
  };
  const Shape curvature{bend(1, 0), (bend(1, 1) - bend(1, -1)) / 4, bend(0, 1)};
  const float of_a_star =
      height / ((seeing_.star.major() + square(sigma)) * square(binning_.scale));
  if (curvature.minor() > 0.5F * of_a_star + 1.5F * peak.noise) return false;

  // A bloated star is high all round at first, so the ring grows until it leaves the star
  // somewhere.
  std::array<float, 16> around = ring(peak.model, 2);
  for (const float widths : {3.0F, 4.5F, 7.0F}) {
    if (std::ranges::min(around) > 0.2F * height) around = ring(peak.model, widths);
  }
  const float base = std::max(0.0F, std::ranges::min(around));
  const float high = std::max(mix(base, height, 0.45F), 3 * peak.noise);
  const auto on_two_sides = [&](float level) {
    for (std::size_t turn = 0; turn < around.size(); ++turn) {
      const auto further = [&](std::size_t by) { return around[(turn + by) % around.size()]; };
      if (around[turn] > level && std::max({further(6), further(7), further(8)}) > level)
        return true;
    }
    return false;
  };
  if (!on_two_sides(high)) return false;
  // A galaxy is a ridge too, but one that soon ends.
  around = ring(peak.model, 5);
  return std::ranges::max(around) > 0.35F * height;
}

float Relief::prominence(const Gaussian& model) const {
  const Rings rings = rings_of(model);
  const View<const float> image = filtered();
  const float per_height = 1 / model.filtered_peak(seeing_.filter_sigma());
  float squares = 0;
#pragma GCC unroll 16
  for (std::size_t turn = 0; turn < compass.size(); ++turn) {
    const auto [x, y] = rings.point(compass[turn], turn % 2 == 0 ? 2.3F : 3.5F);
    const int column = nearest(x);
    const int row = nearest(y);
    if (column >= 0 && column < width_ && row >= 0 && row < height_) {
      squares += square(image(row, column) * per_height);
    }
  }
  return std::sqrt(compass.size() / squares);
}

}  // namespace starling::stars
