#include "stars/fitter.hpp"

#include <array>

#include "stars/region.hpp"

namespace starling::stars {
namespace {

constexpr float least_variance = square(0.3F);
constexpr float misfit_reach = 7;  // in square sigmas

}  // namespace

Fitter::Fitter(View<float> pixels, const Sky& sky, const Seeing& seeing)
    : pixels_(pixels), sky_(sky), seeing_(seeing), filter_sigma_(seeing.filter_sigma()) {}

void Fitter::meet_sky(Source& source, float subtracted) const {
  const Gaussian& model = source.model;
  source.flux_under_sky = subtracted;
  source.sky = sky_.at(model.x, model.y);
  // The response depends little on anything but the star's place among the cells.
  if (subtracted == 0 || source.split || source.travelled > 0.3F) {
    source.sky_response = sky_.response(model);
  }
  source.travelled = 0;
  if (seeing_.wings > 0) {
    // No model takes the wings out of the pixels, so they are always in the sky.
    const Gaussian wings{model.x, model.y, 0, model.shape * 6};
    source.sky = source.sky.less(sky_.response(wings), seeing_.wings * model.flux());
  }
}

/// The sky as it would have been estimated with the present model out of the pixels.
SkyPlane Fitter::sky_under(const Source& source) {
  // Lowering the sky by one adds 8πσ² to a fitted flux. For a model nearly as wide as a cell of the
  // sky, the two would chase each other without end.
  const Shape& shape = source.model.shape;
  const float feedback = 4 * pi * (shape.xx + shape.yy) * source.sky_response.level;
  const float light = source.model.flux() - source.flux_under_sky;
  return source.sky.less(source.sky_response, feedback > 0.5F ? light * 0.5F / feedback : light);
}

void Fitter::place(const Source& source) const {
  if (source.fitted) add_gaussian(pixels_, source.model, -1);
}

void Fitter::remove(Source& source) const {
  if (source.fitted) add_gaussian(pixels_, source.model, 1);
  source.gone = true;
}

// As if the noise were white: correlated noise then counts for as much as it misleads a fit.
float Fitter::pixel_noise(const Source& source) const {
  return source.noise * seeing_.noise_reduction();
}

// A wider model could not be told from the sky.
float Fitter::widest_variance(const Source& source) const {
  return square(std::max(0.3F * static_cast<float>(seeing_.sky_cell()), source.plateau_radius));
}

Shape Fitter::bounded(Shape shape, const Source& source) const {
  const float major = std::clamp(shape.major(), least_variance, widest_variance(source));
  const float least = std::max(least_variance, major / square(Gaussian::most_elongation));
  return shape.with_axes(major, std::clamp(shape.minor(), least, major));
}

// Under the weight g², the derivatives of a Gaussian by its parameters are Hermite functions, which
// are orthogonal. So the normal equations need no solving: each step is a ratio of moments.
void Fitter::step(Source& source, float tolerance) const {
  if (!source.fitted || source.gone) return;
  const Gaussian old = source.model;
  const Moments moments = weighted_moments(pixels_, old, sky_under(source));
  // The orthogonality needs a star of several pixels; with fewer, full steps would overshoot.
  const float damping = std::min(1.0F, 2 * old.shape.minor());
  const float gain = damping / (old.amplitude * moments.norm);
  const float longest = 0.7F * std::sqrt(old.shape.minor());
  const float dx = std::clamp(2 * gain * moments.x, -longest, longest);
  const float dy = std::clamp(2 * gain * moments.y, -longest, longest);
  source.measured = old.shape + (moments.second - old.shape * (moments.sum / 2)) * (4 * gain);

  const float snr = source.snr(filter_sigma_);
  // Only well above this signal-to-noise ratio does a source's own shape prevail over the typical
  // one. The halves of a pair could trade shapes, so they need far more.
  const float doubt = source.split ? 200 : 12;
  const float trust = square(snr) / (square(snr) + square(doubt));
  const Shape inverse = old.shape.inverse();
  Shape change = seeing_.star + (source.measured - seeing_.star) * trust - old.shape;
  const float jump = std::abs(inverse.dot(change)) + change.spread() / old.shape.minor();
  change = bounded(old.shape + change * std::min(1.0F, 1 / jump), source) - old.shape;
  const float growth = moments.sum / (old.amplitude * moments.norm) - inverse.dot(change) / 4;
  const Gaussian next{old.x + dx, old.y + dy, old.amplitude * (1 + std::clamp(growth, -0.7F, 2.0F)),
                      old.shape + change};

  const bool inside = next.x > -1 && next.x < static_cast<float>(pixels_.columns()) &&
                      next.y > -1 && next.y < static_cast<float>(pixels_.rows());
  // A source that wanders has lost its peak, and would end up sharing a neighbour's light.
  source.travelled += std::sqrt(inverse.form(dx, dy));
  if (!inside || (source.travelled > 2.5F && !source.saturated() && !source.split) ||
      !(snr > 1 && std::isfinite(next.flux()))) {
    return remove(source);
  }
  // The squared size of the step, relative to the model.
  const float moved =
      square(growth) + inverse.form(dx, dy) / 2 +
      square((change.spread() + std::abs(change.xx + change.yy) / 2) / old.shape.minor()) / 4;
  const float unnoticed = std::max(0.5F / square(snr), square(tolerance));
  source.settled = moved < 8 * unnoticed;
  if (moved < unnoticed) return;
  swap_gaussians(pixels_, old, next);
  source.model = next;
}

// A spike falls off faster than any star, along one axis at least, and takes the mean of its
// neighbours along that axis. A track is several spikes.
bool Fitter::repair_spike(const Source& source) const {
  const Index reach = std::max<Index>(1, seeing_.bin_factor() / 2);
  const Range rows = around(source.model.y, reach).within({0, pixels_.rows()});
  const Range columns = around(source.model.x, reach).within({0, pixels_.columns()});
  if (rows.size() < 2 || columns.size() < 2) return false;
  const auto pixel = [&](Index y, Index x) {
    const auto mirrored = [](Index at, Index size) {
      return at < 0 ? 1 : at == size ? size - 2 : at;
    };
    return pixels_(mirrored(y, pixels_.rows()), mirrored(x, pixels_.columns()));
  };
  const float sky = source.sky.level;
  const float variance = seeing_.measured != 0 ? seeing_.star.minor() : square(0.4F);
  const float falloff = std::exp(-1 / (2 * variance));

  for (int repairs = 0;; ++repairs) {
    float top = sky;
    Index x = columns.begin;
    Index y = rows.begin;
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index column = columns.begin; column < columns.end; ++column) {
        if (pixels_(row, column) > top) {
          std::tie(top, x, y) = std::tuple(pixels_(row, column), column, row);
        }
      }
    }
    const float beside =
        std::fmin(pixel(y, x - 1) + pixel(y, x + 1), pixel(y - 1, x) + pixel(y + 1, x)) / 2;
    const float expected = falloff * (top - sky);
    const bool too_sharp =
        top > sky &&
        beside - sky < std::min(0.35F * expected, expected - 3.5F * pixel_noise(source));
    if (!too_sharp || repairs == rows.size() * columns.size()) return repairs > 0;
    pixels_(y, x) = beside;
  }
}

/// The sum of the squared residuals under a model.
float Fitter::misfit(const Gaussian& whole) const {
  const SkyPlane sky = sky_.at(whole.x, whole.y);
  const Shape inverse = whole.shape.inverse();
  const Index reach = std::lround(3 * std::sqrt(whole.shape.major()));
  const Range rows = around(whole.y, reach).within({0, pixels_.rows()});
  const Range columns = around(whole.x, reach).within({0, pixels_.columns()});
  float sum = 0;
  for (Index y = rows.begin; y < rows.end; ++y) {
    for (Index x = columns.begin; x < columns.end; ++x) {
      const float dx = static_cast<float>(x) - whole.x;
      const float dy = static_cast<float>(y) - whole.y;
      const float rest = pixels_(y, x) - sky.level - dx * sky.along_x - dy * sky.along_y;
      if (!std::isnan(rest) && inverse.form(dx, dy) < misfit_reach) sum += square(rest);
    }
  }
  return sum;
}

// Two equal stars 2s apart look like one whose variance is larger by s² along the line between
// them.
std::optional<Source> Fitter::split(Source& source, float odds) const {
  const float snr = source.snr(filter_sigma_);
  const Shape excess = (source.measured - seeing_.star) * (1 / square(seeing_.star.sigma()));
  const bool elongated = excess.major() > std::max(0.3F, 12 / snr) &&
                         excess.minor() < std::min(0.7F * excess.major(), 0.5F + 10 / snr);
  if (!elongated || source.saturated() || source.gone || seeing_.measured == 0) return std::nullopt;

  const Gaussian whole = source.model;
  const float misfit_of_one = misfit(whole);
  const float offset = std::min(std::sqrt(excess.major()), 2.0F) * seeing_.star.sigma();
  std::array pair{source, source};
  float side = 1;
  for (Source& half : pair) {
    half.split = true;
    half.model = {whole.x + side * offset * std::cos(excess.angle()),
                  whole.y + side * offset * std::sin(excess.angle()),
                  whole.flux() / 2 / Gaussian{0, 0, 1, seeing_.star}.flux(), seeing_.star};
    meet_sky(half, source.flux_under_sky / 2);
    place(half);
    side = -side;
  }
  remove(source);
  for (int round = 0; round < 12 && !(round > 1 && pair[0].settled && pair[1].settled); ++round) {
    for (Source& half : pair) step(half);
  }

  const auto stands = [&](const Source& half) {
    return !half.gone && half.snr(filter_sigma_) > 1.3F * seeing_.threshold &&
           half.model.amplitude > 0.08F * whole.amplitude &&
           half.model.shape.minor() > 0.85F * seeing_.star.minor();
  };
  const float apart = seeing_.star.inverse().form(pair[0].model.x - pair[1].model.x,
                                                  pair[0].model.y - pair[1].model.y);
  // Two models always fit a little better than one, so they must remove much of what noise does not
  // account for.
  const float of_noise =
      1.5F * misfit_reach * pi * square(whole.shape.sigma() * pixel_noise(source));
  if (stands(pair[0]) && stands(pair[1]) && apart > 1.5F &&
      misfit(whole) < misfit_of_one - 0.5F * std::max(0.0F, misfit_of_one - of_noise) +
                          2 * odds * square(pixel_noise(source))) {
    source = pair[0];
    return pair[1];
  }
  for (Source& half : pair) {
    if (!half.gone) remove(half);
  }
  source.gone = false;
  place(source);
  return std::nullopt;
}

}  // namespace starling::stars
