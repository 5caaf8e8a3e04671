#include "stars/fitter.hpp"

#include <array>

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
SkyPlane Fitter::sky_under(const Source& source) const {
  // Lowering the sky by one adds 8πσ² to a fitted flux. For a model nearly as wide as a cell of the
  // sky, the two would chase each other without end. So only a part of its light counts, and among
  // narrow cells only that of a typical star of its height.
  const Gaussian& model = source.model;
  const float feedback = 4 * pi * (model.shape.xx + model.shape.yy) * source.sky_response.level;
  const float counted = seeing_.has_narrow_cells()
                            ? 2 * pi * model.amplitude * square(seeing_.star.sigma())
                            : model.flux() / std::max(1.0F, feedback / 0.8F);
  return source.sky.less(source.sky_response, counted - source.flux_under_sky);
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
float Fitter::widest_variance() const {
  return square(0.3F * static_cast<float>(seeing_.sky_cell()));
}

Shape Fitter::bounded(Shape shape) const {
  const float major = std::clamp(shape.major(), least_variance, widest_variance());
  const float squared_elongation = std::min(square(Gaussian::most_elongation),
                                            7 + 2 * seeing_.star.major() / seeing_.star.minor());
  const float least = std::max(least_variance, major / squared_elongation);
  return shape.with_axes(major, std::clamp(shape.minor(), least, major));
}

// Under the weight g², the derivatives of a Gaussian by its parameters are Hermite functions, which
// are orthogonal. So the normal equations need no solving: each step is a ratio of moments.
Fitter::Step Fitter::propose(Source& source, const Moments& moments) const {
  const Gaussian old = source.model;
  // The orthogonality needs a star of several pixels; with fewer, full steps would overshoot.
  const float damping = std::min(1.0F, 2 * old.shape.minor());
  const float gain = damping / (old.amplitude * moments.norm);
  const float longest = 0.7F * std::sqrt(old.shape.minor());
  const float dx = std::clamp(2 * gain * moments.x, -longest, longest);
  const float dy = std::clamp(2 * gain * moments.y, -longest, longest);
  source.measured = old.shape + (moments.second - old.shape * (moments.sum / 2)) * (4 * gain);

  const float snr = source.snr(filter_sigma_);
  const float trust = source.trust(snr);
  const Shape inverse = old.shape.inverse();
  Shape change = seeing_.star + (source.measured - seeing_.star) * trust - old.shape;
  const float jump = std::abs(inverse.dot(change)) + change.spread() / old.shape.minor();
  change = bounded(old.shape + change * std::min(1.0F, 1 / jump)) - old.shape;
  const float growth = moments.sum / (old.amplitude * moments.norm) - inverse.dot(change) / 4;
  const Gaussian next{old.x + dx, old.y + dy, old.amplitude * (1 + std::clamp(growth, -0.7F, 2.0F)),
                      old.shape + change};

  const float way = inverse.form(dx, dy);
  source.travelled += std::sqrt(way);
  const float widening =
      (change.spread() + std::abs(change.xx + change.yy) / 2) / old.shape.minor();
  return {next, square(growth) + way / 2 + square(widening) / 4, snr};
}

void Fitter::take(Source& source, const Step& step, float tolerance) const {
  const auto& [next, size, snr] = step;
  const bool inside = next.x > -1 && next.x < static_cast<float>(pixels_.columns()) &&
                      next.y > -1 && next.y < static_cast<float>(pixels_.rows());
  // A source that wanders has lost its peak, and would end up sharing a neighbour's light.
  if (!inside || (source.travelled > 2.5F && !source.saturated() && !source.split) ||
      !(snr > 1 && std::isfinite(next.flux()))) {
    return remove(source);
  }
  const float unnoticed = std::max(0.5F / square(snr), square(tolerance));
  source.settled = size < 8 * unnoticed;
  if (size < unnoticed) return;
  swap_gaussians(pixels_, source.model, next);
  source.model = next;
  source.moved = source.moved || size > 0.005F;
}

void Fitter::step(Source& source) const {
  if (!source.fitted || source.gone) return;
  const Moments moments = weighted_moments(pixels_, source.model, sky_under(source));
  take(source, propose(source, moments), fine_tolerance);
}

// A step is one long chain of roots and quotients. Several stars go through each stage together, so
// that the processor can work on their chains side by side.
void Fitter::sweep(std::span<Source> sources, float tolerance) const {
  constexpr std::size_t most = 8;
  std::array<Source*, most> batch{};
  std::array<SkyPlane, most> skies;
  std::array<Moments, most> moments;
  std::array<Step, most> steps;
  const auto overlaps = [](const Gaussian& one, const Gaussian& other) {
    const Shape both = one.shape + other.shape;
    return square(one.x - other.x) + square(one.y - other.y) < 5 * (both.xx + both.yy);
  };
  for (auto next = sources.begin(); next != sources.end();) {
    std::size_t count = 0;
    for (; next != sources.end() && count < most; ++next) {
      if (next->settled || next->gone || !next->fitted) continue;
      // Each of two neighbours must see what the other has done.
      const auto is_near = [&](const Source* other) { return overlaps(next->model, other->model); };
      if (std::any_of(batch.begin(), batch.begin() + count, is_near)) break;
      skies[count] = sky_under(*next);
      batch[count++] = &*next;
    }
    for (std::size_t i = 0; i < count; ++i)
      moments[i] = weighted_moments(pixels_, batch[i]->model, skies[i]);
    for (std::size_t i = 0; i < count; ++i) steps[i] = propose(*batch[i], moments[i]);
    for (std::size_t i = 0; i < count; ++i) take(*batch[i], steps[i], tolerance);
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

void Fitter::join(Source& heir, Source& twin) const {
  const Gaussian first = heir.model;
  const Gaussian second = twin.model;
  const float share = second.flux() / (first.flux() + second.flux());
  Source one = heir;
  one.split = true;
  one.model = {mix(first.x, second.x, share), mix(first.y, second.y, share),
               (first.flux() + second.flux()) / Gaussian{0, 0, 1, seeing_.star}.flux(),
               seeing_.star};
  const Gaussian whole = one.model;
  const float misfit_of_two = misfit(whole);
  meet_sky(one, heir.flux_under_sky + twin.flux_under_sky);
  remove(heir);
  remove(twin);
  place(one);
  for (int round = 0; round < 2; ++round) step(one);
  if (!one.gone && misfit(whole) < misfit_of_two + 10 * square(pixel_noise(one))) {
    heir = one;
    return;
  }
  if (!one.gone) remove(one);
  for (Source* half : {&heir, &twin}) {
    half->gone = false;
    place(*half);
  }
}

// Two equal stars 2s apart look like one whose variance is larger by s² along the line between
// them.
std::optional<Source> Fitter::split(Source& source, float crowding) const {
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
    half.split = half.moved = true;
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
           half.model.shape.minor() > 0.85F * seeing_.star.minor() &&
           half.measured.minor() <
               (1.3F + 2 * crowding + 5 / half.snr(filter_sigma_)) * seeing_.star.minor();
  };
  // In a sparse field, an elongated source is more likely a galaxy or a fault of the optics.
  const float odds = 2 * std::log(crowding / 0.3F);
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
