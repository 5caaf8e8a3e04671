#include "stars/profile.hpp"

namespace starling::stars {
namespace {

constexpr double outer_radius = 6;
constexpr double flux_radius_in_fwhm = 5;
constexpr double significant_gain = 16;  // in chi squared

}  // namespace

/// Moffat's profile, with softness 1/β. It is a Gaussian at softness 0, and squarer below.
struct Profile::Moffat {
  double softness = 0;
  double half_width = 1;
  double peak = 1;
  double misfit = std::numeric_limits<double>::infinity();

  double shape(double squared_radius) const {
    const double scaled = squared_radius / (half_width * half_width);
    if (softness == 0) return std::exp2(-scaled);
    return std::pow(std::max(0.0, 1 + (std::exp2(softness) - 1) * scaled), -1 / softness);
  }

  double flux() const {
    constexpr int steps = 200;
    const double step = 2 * half_width * flux_radius_in_fwhm / steps;
    double sum = 0;
    for (int i = 0; i < steps; ++i) sum += (i + 0.5) * step * shape(std::pow((i + 0.5) * step, 2));
    return 2 * pi * peak * sum * step;
  }
};

void Profile::add(const Tile& tile, const Source& star, float filter_sigma) {
  const Gaussian& model = star.model;
  const View<const float> residuals = tile.residuals();
  const Shape inverse = model.shape.inverse();
  const SkyPlane sky = tile.relief().sky().at(model.x, model.y);
  // Brighter than this, a star's photons and neighbours matter more than the sky's noise.
  const float snr = std::min(star.snr(filter_sigma), 200.0F);
  const double weight = square(snr / model.shape.sigma()) / pi;
  const Index reach = std::lround(outer_radius * std::sqrt(model.shape.major()));
  const Range rows = around(model.y, reach).within({0, residuals.rows()});
  const Range columns = around(model.x, reach).within({0, residuals.columns()});
  for (Index y = rows.begin; y < rows.end; ++y) {
    for (Index x = columns.begin; x < columns.end; ++x) {
      const float dx = static_cast<float>(x) - model.x;
      const float dy = static_cast<float>(y) - model.y;
      const double squared_radius = inverse.form(dx, dy);
      const auto index = static_cast<std::size_t>(std::sqrt(squared_radius) / outer_radius *
                                                  static_cast<double>(rings_.size()));
      const float rest = residuals(y, x) - sky.level - dx * sky.along_x - dy * sky.along_y;
      if (index >= rings_.size() || std::isnan(rest)) continue;
      Ring& ring = rings_.at(index);
      ring.weight += weight;
      const double share = weight / ring.weight;
      ring.squared_radius += share * (squared_radius - ring.squared_radius);
      ring.value += share * (rest / model.amplitude - ring.value);
    }
  }
}

/// The best profile of one softness: a scan of widths, each with its best peak and pedestal.
Profile::Moffat Profile::fit(double softness) const {
  Moffat best;
  for (int step = -50; step <= 20; ++step) {
    Moffat trial{softness, fwhm_per_sigma / 2 * (1 + 0.005 * step)};
    double weight = 0, shape = 0, value = 0, shape2 = 0, value2 = 0, product = 0;
    for (const Ring& ring : rings_) {
      const double s = trial.shape(ring.squared_radius);
      const double v = ring.value + std::exp(-ring.squared_radius / 2);
      weight += ring.weight;
      shape += ring.weight * s;
      value += ring.weight * v;
      shape2 += ring.weight * s * s;
      value2 += ring.weight * v * v;
      product += ring.weight * s * v;
    }
    const double covariance = product - shape * value / weight;
    trial.peak = covariance / (shape2 - shape * shape / weight);
    trial.misfit = value2 - value * value / weight - trial.peak * covariance;
    if (trial.misfit < best.misfit) best = trial;
  }
  return best;
}

void Profile::correct(Seeing& seeing) const {
  const Moffat gaussian = fit(0);
  Moffat best = gaussian;
  for (int step = -25; step <= 55; ++step) {
    if (const Moffat trial = fit(step / 100.0); trial.misfit < best.misfit) best = trial;
  }
  seeing.flux_factor = seeing.peak_factor = seeing.width_factor = 1;
  if (!(best.misfit < gaussian.misfit - significant_gain)) return;
  seeing.flux_factor = static_cast<float>(best.flux() / (2 * pi));
  seeing.peak_factor = static_cast<float>(best.peak);
  seeing.width_factor = static_cast<float>(2 * best.half_width / fwhm_per_sigma);
}

}  // namespace starling::stars
