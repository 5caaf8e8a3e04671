#include "stars/photons.hpp"

#include "stars/median.hpp"

namespace starling::stars {
namespace {

/// The finest pattern in 3 × 3 pixels. Noise has it in full, and a star has next to none of it.
float chequer(View<const float> pixels, Index y, Index x) {
  const auto bend = [&](Index row) {
    return pixels(row, x - 1) - 2 * pixels(row, x) + pixels(row, x + 1);
  };
  return (bend(y - 1) - 2 * bend(y) + bend(y + 1)) / 6;
}

/// A pixel near a star, in units of the sky's noise.
struct Probe {
  double light;   ///< The star's, here.
  double height;  ///< The star's, at its top.
  double power;   ///< The chequer's square.
};

/// The power that is expected above the sky's: `light (photons + height misfit)`.
struct PowerLaw {
  double photons;
  double misfit;
};

/// Least squares on squared noise, whose own scatter is in proportion to what is expected.
PowerLaw refit(PowerLaw last, std::span<const Probe> probes) {
  double aa = 0, ab = 0, bb = 0, ay = 0, by = 0;
  for (const auto& [light, height, power] : probes) {
    const double expected = 1 + light * (last.photons + height * last.misfit);
    const double a = light / expected;
    const double b = a * height;
    const double y = (std::min(power, 15 * expected) - 1) / expected;
    aa += a * a;
    ab += a * b;
    bb += b * b;
    ay += a * y;
    by += b * y;
  }
  const double misfit = std::fmax(0.0, (aa * by - ab * ay) / (aa * bb - ab * ab));
  return {std::fmax(0.0, (ay - ab * misfit) / aa), misfit};
}

}  // namespace

float finest_noise(View<const float> pixels, Index samples) {
  std::vector<float> patterns;
  for_a_sample(pixels.rows() - 2, pixels.columns() - 2, samples, [&](Index y, Index x) {
    const float pattern = chequer(pixels, y + 1, x + 1);
    if (std::abs(pattern) > 0) patterns.push_back(pattern);
  });
  return scatter(std::move(patterns), 0);
}

bool is_white(std::span<const Tile> tiles) {
  const auto roughness = [&](Index apart) {
    std::vector<float> steps;
    for (const Tile& tile : tiles) {
      const View<const float> rest = tile.residuals();
      for_a_sample(
          rest.rows() - 2, rest.columns() - 2, 1 + 4000 / std::ssize(tiles), [&](Index y, Index x) {
            const float step =
                x % 2 == 0 ? rest(y, x + apart) - rest(y, x) : rest(y + apart, x) - rest(y, x);
            if (std::abs(step) > 0) steps.push_back(step);
          });
    }
    return scatter(std::move(steps), 0);
  };
  return roughness(1) > 0.9F * roughness(2);
}

double skewness_of(std::span<const Tile> tiles) {
  // Each pixel less the mean of its four neighbours, blanks and padding aside.
  std::vector<float> rough;
  for (const Tile& tile : tiles) {
    const View<const float> rest = tile.residuals();
    for (Index y = 1; y + 1 < rest.rows(); y += 16) {
      for (Index x = 1; x + 1 < rest.columns(); ++x) {
        const float value =
            rest(y, x) - (rest(y - 1, x) + rest(y + 1, x) + rest(y, x - 1) + rest(y, x + 1)) / 4;
        if (std::abs(value) > 0) rough.push_back(value);
      }
    }
  }
  const auto moment = [&](double limit, auto power) {
    double sum = 0;
    for (const double value : rough) sum += std::abs(value) <= limit ? power(value) : 0;
    return sum / static_cast<double>(rough.size());
  };
  const double limit = 8 * moment(HUGE_VAL, [](double value) { return std::abs(value); });
  const double second = moment(limit, [](double value) { return value * value; });
  const double third = moment(limit, [](double value) { return value * value * value; });
  // Taking off the neighbours leaves 0.67 of the skewness.
  return second > 0 ? std::clamp(third / std::pow(second, 1.5) / 0.67, 0.0, 1.2) : 0;
}

// It fits the chequer's square against the light under it. Only the ratio of the photons' share
// to the sky's counts, so it also holds for noise that resampling has smoothed.
float photon_variance_of(std::span<const Found> stars, std::span<const Tile> tiles,
                         const Seeing& seeing) {
  // Failing that, the sky is taken to be all photons, if it is bright enough for that.
  const Cutout& cutout = tiles[0].cutout();
  const float of_sky =
      cutout.level() > 3 * cutout.noise() ? cutout.noise() / cutout.level() * cutout.noise() : 0;
  // A colour filter's own chequer drowns that of the photons.
  if (stars.empty() || seeing.has(Seeing::colour_mosaic)) return of_sky;
  std::vector<float> finest;
  for (const Tile& tile : tiles) finest.push_back(finest_noise(tile.residuals()));
  const float unit = median(finest);
  std::vector<Probe> probes;
  std::vector<float> noises;
  for (const auto& [star, tile] : stars) {
    const View<const float> rest = tile->residuals();
    const Gaussian& model = star.model;
    noises.push_back(star.noise * seeing.noise_reduction());
    const Shape seen = model.shape + Shape::round(0.58F);
    const Shape inverse = seen.inverse();
    const float height = model.flux() / Gaussian{0, 0, 1, seen}.flux();
    const Index reach = std::lround(2 * seen.sigma());
    const Index step = 1 + reach / 4;
    const Range rows = around(model.y, reach).within({1, std::max<Index>(1, rest.rows() - 1)});
    const Range columns =
        around(model.x, reach).within({1, std::max<Index>(1, rest.columns() - 1)});
    for (Index y = rows.begin; y < rows.end; y += step) {
      for (Index x = columns.begin; x < columns.end; x += step) {
        const float distance =
            inverse.form(static_cast<float>(x) - model.x, static_cast<float>(y) - model.y);
        const float pattern = chequer(rest, y, x) / unit;
        if (distance > 4 || !std::isfinite(pattern)) continue;
        probes.push_back({height * std::exp(-distance / 2) / unit, height / unit, square(pattern)});
      }
    }
  }
  PowerLaw law{0.05, 1e-4};
  for (int round = 0; round < 8; ++round) law = refit(law, probes);
  if (probes.empty() || !(law.photons > 0)) return of_sky;
  // The fit of a narrow star takes up most of its noise. The power of 8 was found by simulation.
  const float hidden = std::min(8.0F, std::pow(0.72F / seeing.star.sigma(), 8.0F));
  const float smoothing = seeing.white != 0 ? 1 : square(median(noises) / unit);
  const float estimate = static_cast<float>(law.photons) * smoothing * unit * (1 + hidden);
  // The more was hidden, the further the sky may raise it.
  return std::clamp(of_sky, estimate, estimate * std::min(3.0F, 1 + 3 * hidden));
}

}  // namespace starling::stars
