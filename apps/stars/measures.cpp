// What a tile makes of its sources once the search is over.
#include "stars/photons.hpp"
#include "stars/tile.hpp"

namespace starling::stars {
namespace {

/// From one pixel to the next in every other row. It is 1.13 times white noise, or NaN at a blank.
float mean_step(View<const float> pixels) {
  float sum = 0;
  for (Index y = 0; y < pixels.rows(); y += 2) {
    const std::span<const float> row = pixels.row(y);
    for (std::size_t x = 1; x < row.size(); ++x) sum += std::abs(row[x] - row[x - 1]);
  }
  return sum / static_cast<float>(divide_up(pixels.rows(), 2) * (pixels.columns() - 1));
}

}  // namespace

/// The share of the pixels within some sigmas of a model's centre that are blank.
float Tile::blank_share(const Gaussian& model, float sigmas) const {
  if (!cutout_.has_blanks() && lines_.empty()) return 0;
  const Index reach = std::max(1L, std::lround(sigmas * model.shape.sigma()));
  const View<const float> core = residuals().part(around(model.y, reach).within({0, height_}),
                                                  around(model.x, reach).within({0, width_}));
  Index blanks = 0;
  for (Index y = 0; y < core.rows(); ++y) {
    blanks += std::ranges::count_if(core.row(y), [](float value) { return std::isnan(value); });
  }
  return static_cast<float>(blanks) / static_cast<float>(core.rows() * core.columns());
}

/// Whether a source is far longer than a star, or than it is wide: a piece of a trail or an edge.
bool Tile::is_streak(const Source& source) const {
  const Shape& shape = source.model.shape;
  return seeing_.measured != 0 &&
         shape.major() > 5.5F * std::max(seeing_.star.major(), shape.minor());
}

/// Whether the pixels about a source are so much noisier than the cells of the noise can tell, as
/// on the rim of a stack, that it falls below the threshold.
bool Tile::is_in_rough_patch(const Source& source) const {
  if (!uneven_ || seeing_.has(Seeing::colour_mosaic)) return false;
  const Index reach = nearest(3 + seeing_.filter_sigma());
  const Range rows = around(source.model.y, reach).within({0, height_});
  const Range columns = around(source.model.x, reach).within({0, width_});
  const float usual = source.noise * seeing_.noise_reduction();
  // The search has smoothed the residuals, and sharp stars roughen the light, so both must agree.
  if (mean_step(residuals().part(rows, columns)) < 1.45F * usual) return false;
  const float excess = finest_noise(light_.part(rows, columns), 50) / usual;
  return excess > 1.6F && source.snr(seeing_.filter_sigma()) < excess * seeing_.threshold;
}

bool Tile::is_real(const Source& source) const {
  if (!source.fitted) return true;
  const float snr = source.snr(seeing_.filter_sigma());
  if (source.on_trial && snr < seeing_.threshold) return false;
  const float prominence = relief_.prominence(source.model);
  if (source.saturated()) return snr > seeing_.threshold && prominence > 1.5F;
  const float widest =
      std::min(2.5F * seeing_.filter_sigma(), 0.27F * static_cast<float>(seeing_.sky_cell()));
  const bool bump_of_the_sky = source.model.shape.sigma() > widest && snr < 15;
  const float sharpest = seeing_.has(Seeing::hot_pixels) ? 0.78F - 6 / snr : 0.5F - 8 / snr;
  const bool cosmic_ray =
      seeing_.measured != 0 && source.measured.minor() < sharpest * seeing_.star.minor();
  if (snr < 40 && is_in_rough_patch(source)) return false;
  const float least_prominence = is_streak(source) ? 6.0F : source.on_trial ? 2.0F : 3.0F;
  return !bump_of_the_sky && !cosmic_ray && prominence > least_prominence &&
         blank_share(source.model, 1.5F) < 0.6F;
}

bool Tile::is_wide(const Source& source) const {
  const float snr = source.snr(seeing_.filter_sigma());
  const float size = source.measured.sigma() / seeing_.star.sigma();
  return seeing_.measured != 0 && !source.split && size > std::max(1.5F, 1 + 5 / snr);
}

// The fit weighs the pixels by 2g (1 + t (r² / σ² - 1)), where g is the model and t its trust in
// the measured shape. The variances are the sums of that weight squared, over the sky and over the
// star.
float Tile::flux_error(const Source& source) const {
  const float flux = source.model.flux();
  const float t = source.fitted ? source.trust(source.snr(seeing_.filter_sigma())) : 1;
  const float area = 4 * pi * square(source.model.shape.sigma());
  const float of_sky_level = 0.7F * area * square((1 + t) / static_cast<float>(seeing_.sky_cell()));
  // Wings and nebulae raise the noise of the relief, but are the same in every exposure.
  const float noise = std::min(source.noise * seeing_.noise_reduction(),
                               seeing_.white != 0 ? 1.2F * cutout_.noise() : infinity);
  const float of_sky = square(noise) * area * (1 + t * t + of_sky_level);
  const float of_star = flux * seeing_.photon_variance * 4 * (9 - 6 * t + 5 * t * t) / 27;
  return seeing_.flux_factor * std::sqrt(of_sky + of_star + square(seeing_.flux_doubt * flux));
}

std::vector<Source> Tile::stars(Block part) const {
  std::vector<Source> stars;
  stars.reserve(sources_.size());
  const auto reaches = [](float position, float variance, Range range) {
    const float beyond = std::max(static_cast<float>(range.begin) - position,
                                  position - static_cast<float>(range.end - 1)) -
                         1;
    return beyond < 0 || square(beyond) < variance;
  };
  for (const Source& source : sources_) {
    const auto& [x, y, amplitude, shape] = source.model;
    const float variance = shape.xx + shape.yy;
    if (reaches(x, variance, part.columns) && reaches(y, variance, part.rows) && is_real(source))
      stars.push_back(source);
  }
  return stars;
}

Star Tile::measure(const Source& source) const {
  const Gaussian& model = source.model;
  const float sigma = model.shape.sigma();
  const float reach = fwhm_per_sigma * (sigma + std::max(sigma, 2.5F * seeing_.filter_sigma()));
  const bool blended =
      std::ranges::any_of(neighbourhood_.near(model.x, model.y, reach), [&](std::size_t index) {
        const Gaussian& other = sources_[index].model;
        const float distance = square(other.x - model.x) + square(other.y - model.y);
        return distance > 0 && distance < square(fwhm_per_sigma * (sigma + other.shape.sigma()));
      });
  const float to_edge = 0.5F + std::min({model.x, model.y, static_cast<float>(width_ - 1) - model.x,
                                         static_cast<float>(height_ - 1) - model.y});
  const bool at_edge = to_edge < 3 * sigma || (source.fitted && blank_share(model, 3) > 0);
  // On a plate, a star that nears the darkest tone grows wider instead.
  const bool wide = is_wide(source);
  // A star out of focus has a flat top too, but is no wider than the others.
  const bool defocused = !source.fitted && sigma < 1.2F * seeing_.star.sigma() &&
                         model.amplitude < 0.9F * (cutout_.saturation() - cutout_.level());
  const bool saturated = (source.saturated() && !defocused) ||
                         (wide && model.amplitude > 0.6F * (cutout_.ceiling() - cutout_.level()));
  const Shape own = seeing_.unblurred(model.shape);
  const Seeing& factors = source.fitted ? seeing_ : Seeing();
  return {.x = model.x,
          .y = model.y,
          .flux = model.flux() * factors.flux_factor,
          .peak = model.amplitude * square(sigma / own.sigma()) * factors.peak_factor,
          .snr = source.snr(seeing_.filter_sigma()),
          .fwhm = fwhm_per_sigma * own.sigma() * factors.width_factor,
          .elongation = std::sqrt(own.major() / own.minor()),
          .flags = (saturated ? Star::saturated : 0) | (at_edge ? Star::at_edge : 0) |
                   (blended ? Star::blended : 0) | (wide && !saturated ? Star::extended : 0),
          .flux_err = flux_error(source)};
}

}  // namespace starling::stars
