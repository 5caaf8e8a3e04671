#include "stars/profile.hpp"

#include <functional>

#include "stars/median.hpp"

namespace starling::stars {
namespace {

/// The outer radius of each zone about a star, in sigmas. The third straddles the half maximum, and
/// the last gives the sky.
constexpr std::array<float, 7> zone_radii{0.55F, 0.95F, 1.4F, 3.5F, 6.5F, 11, 15};
constexpr std::size_t sky_zone = zone_radii.size() - 1;

/// How much each zone counts in some sum.
using Recipe = std::array<float, sky_zone>;

struct Estimate {
  float value = 0;
  float error = infinity;
  float noise = 0;  ///< The part of a mean's error that changes from one exposure to the next.

  /// The share of the value to believe: none within two errors of zero.
  float credit() const { return std::fmax(0.0F, 1 - square(2 * error / value)); }
};

/// What a fit left around one star, zone by zone.
class Leftover {
 public:
  Leftover(const Source& star, const Tile& tile)
      : model_(star.model), noise_(tile.cutout().noise()) {
    // The wings of a sharp star reach as far as those of one that is a little wider.
    const Shape shape = model_.shape * std::max(1.0F, 0.6F / model_.shape.minor());
    const Shape inverse = shape.inverse();
    const Shape own = model_.shape.inverse();
    const View<const float> rest = tile.residuals();
    const auto range = [&](float centre, float variance, Index size) {
      return around(centre, std::lround(zone_radii.back() * std::sqrt(variance))).within({0, size});
    };
    const Range rows = range(model_.y, shape.yy, rest.rows());
    const Range columns = range(model_.x, shape.xx, rest.columns());
    for (Index y = rows.begin; y < rows.end; ++y) {
      for (Index x = columns.begin; x < columns.end; ++x) {
        const float dx = static_cast<float>(x) - model_.x;
        const float dy = static_cast<float>(y) - model_.y;
        std::size_t zone = 0;
        for (std::size_t i = 0; i < zone_radii.size(); ++i) {
          zone += (i < 3 ? own : inverse).form(dx, dy) > square(zone_radii[i]) ? 1 : 0;
        }
        if (zone > sky_zone || std::isnan(rest(y, x))) continue;
        sums_[zone] += rest(y, x) - star.sky.level - dx * star.sky.along_x - dy * star.sky.along_y;
        ++counts_[zone];
      }
    }
    const float area = pi * square(shape.sigma()) *
                       (square(zone_radii[sky_zone]) - square(zone_radii[sky_zone - 1]));
    missing_ = std::max(0.0F, 0.95F - counts_[sky_zone] / area);
  }

  /// The light in the zones, as a share of the model's flux.
  Estimate light(const Recipe& recipe) const {
    float sum = 0;
    float area = 0;
    float variance = 0;
    for (std::size_t zone = 0; zone < recipe.size(); ++zone) {
      sum += recipe[zone] * sums_[zone];
      area += recipe[zone] * counts_[zone];
      variance += square(recipe[zone]) * counts_[zone];
    }
    const float sky = sums_[sky_zone] / counts_[sky_zone];
    const float noise =
        noise_ * std::sqrt(variance + square(area) / counts_[sky_zone]) / model_.flux();
    // Where an edge cuts the zones, a slope of the sky no longer cancels.
    return {(sum - area * sky) / model_.flux(),
            std::hypot(noise, missing_ * area / counts_[sky_zone])};
  }

  /// The mean of one zone, as a share of the model's amplitude.
  Estimate level(std::size_t zone) const {
    return {sums_[zone] / counts_[zone] / model_.amplitude,
            noise_ / std::sqrt(counts_[zone]) / model_.amplitude};
  }

 private:
  Gaussian model_;
  float noise_;
  float missing_ = 0;  // a share of the sky's zone
  std::array<float, zone_radii.size()> sums_{};
  std::array<float, zone_radii.size()> counts_{};
};

/// The weighted mean over the stars. Neighbours and nebulae throw some of them far off, and no star
/// is known to better than a few parts in a thousand.
Estimate mean_of(std::vector<Estimate> stars) {
  std::erase_if(stars, [](Estimate star) { return !std::isfinite(star.value / star.error); });
  if (stars.empty()) return {};
  std::vector<float> values;
  for (Estimate& star : stars) {
    values.push_back(star.value);
    star.noise = std::exchange(star.error, std::hypot(star.error, 0.003F));
  }
  float mean = median(values);
  float total = 0;
  float excess = 1;
  float variance = 0;
  for (int round = 0; round < 5; ++round) {
    values.clear();
    for (const Estimate star : stars) values.push_back((star.value - mean) / star.error);
    excess = std::max(1.0F, scatter(values, 0));
    float sum = 0;
    total = variance = 0;
    for (const Estimate star : stars) {
      const float off = std::abs(star.value - mean) / (2 * excess * star.error);
      const float weight = 1 / (square(star.error) * std::max(1.0F, square(off)));
      sum += weight * star.value;
      total += weight;
      variance += square(weight * star.noise);
    }
    mean = sum / total;
  }
  return {mean, excess / std::sqrt(total), std::sqrt(variance) / total};
}

}  // namespace

void measure_profile(std::span<const Found> stars, Seeing& seeing) {
  std::vector<Leftover> leftovers;
  for (const auto& [star, tile] : stars) leftovers.emplace_back(star, *tile);
  const auto mean = [&](const std::function<Estimate(const Leftover&)>& measure) {
    std::vector<Estimate> estimates(leftovers.size());
    std::ranges::transform(leftovers, estimates.begin(), measure);
    return mean_of(std::move(estimates));
  };
  const auto light = [&](const Recipe& recipe) {
    return mean([&](const Leftover& star) { return star.light(recipe); });
  };
  const auto level = [&](std::size_t zone) {
    const Estimate found = mean([&](const Leftover& star) { return star.level(zone); });
    return found.value * found.credit();
  };

  // Each zone further out adds more noise and less light, so it must prove that it has some.
  const float inner = light({1, 1, 1, 1, 0, 0}).credit();
  const float middle = light({0, 0, 0, 0, 1, 0}).credit();
  const float outer = middle * light({0, 0, 0, 0, 0, 1}).credit();
  const float core = std::max(inner, middle);
  const Estimate wings = light({core, core, core, core, middle, outer});
  seeing.flux_factor = std::clamp(1 + wings.value, 0.7F, 2.0F);
  // The fits stop short of the very best by a little, which shows in the wings.
  seeing.flux_doubt = std::hypot(wings.noise, 0.006F * wings.value);
  // The innermost zone has 0.8 of what is left at the very centre, and at half its height a
  // Gaussian falls by ln 2 of that height over its radius.
  const float rise = level(0) / 0.8F;
  seeing.peak_factor = 1 + rise;
  seeing.width_factor = 1 + (level(2) - rise / 2) / 0.693F;
}

}  // namespace starling::stars
