#include "stars/tile.hpp"

#include <starling/effort.hpp>

#include "stars/photons.hpp"

namespace starling::stars {
namespace {

constexpr int most_rounds = 10;
constexpr int most_sweeps = 8;

}  // namespace

void Tile::search(View<const float> light, const Seeing& seeing, Device& device) {
  const Effort effort(seeing.bin_factor() > 1 ? "peaks_pixel_binned" : "peaks_pixel",
                      light.rows() * light.columns());
  seeing_ = seeing;
  light_ = light;
  lines_.clear();
  if (seeing.has(Seeing::row_bands)) lines_.push_back({.level = true});
  if (seeing.has(Seeing::column_bands)) lines_.push_back({.level = false});
  // A step in the sky shows only once the stars are out, and then the search starts again.
  for (;;) {
    load(light);
    run_rounds(device);
    uneven_ = relief_.noise().highest() > 1.3F * relief_.noise().typical();
    std::vector<Point> troughs = relief_.troughs();
    std::erase_if(troughs, [&](Point at) { return is_outshone(at, -50 * relief_.at(at.x, at.y)); });
    const auto step = find_line(troughs, 0.5F + seeing.filter_sigma());
    if (!step || lines_.size() == 4) break;
    lines_.push_back(*step);
  }
}

/// Whether a star of this amplitude is near enough for its wings to have shaped the relief.
bool Tile::is_outshone(Point at, float amplitude) const {
  const auto outshines = [&](std::size_t index) {
    return sources_[index].model.amplitude > amplitude;
  };
  return std::ranges::any_of(
      neighbourhood_.near(at.x, at.y, 2 * static_cast<float>(seeing_.sky_cell())), outshines);
}

float Tile::open_sky_noise() const {
  std::vector<float> values;
  for_a_sample(height_, width_, 600, [&](Index y, Index x) {
    const Point at{static_cast<float>(x), static_cast<float>(y)};
    const float value = relief_.at(at.x, at.y);
    if (!std::isnan(value) && !is_outshone(at, 100 * cutout_.noise())) values.push_back(value);
  });
  return values.size() < 60 ? 0 : scatter(std::move(values), 0);
}

void Tile::run_rounds(Device& device) {
  for (round_ = 0; round_ < most_rounds; ++round_) {
    const Index before = std::ssize(sources_);
    // The second time mends the bias that the stars gave the first.
    for (const Direction& line : round_ < 2 ? std::span(lines_) : std::span<Direction>()) {
      remove_lines(cutout_.pixels(), line, seeing_, cutout_.noise());
    }
    relief_.update(residuals(), before, device);
    const Effort effort("peaks_source", 0);
    for (Source& source : sources_) meet_relief(source);
    spot_crowds();
    if (round_ == 0) add_saturated_stars();
    add_peaks();
    fit();
    if (round_ > 0) {
      merge_twins();
      split_pairs();
    }
    effort.add(std::ssize(sources_));
    if (!worth_another_round(before)) break;
  }
}

void Tile::meet_relief(Source& source) {
  if (!source.fitted) {
    source.noise = relief_.noise().typical();
    return;
  }
  source.noise = relief_.noise().at(source.model.x, source.model.y);
  fitter().meet_sky(source, source.model.flux());
  // Its shape is measured once at least, and then only while something is left of it.
  source.settled = round_ > 1 && source.settled && relief_.is_level_under(source, white_noise_);
}

/// How many other sources lie within three sigmas of one, on average.
float Tile::crowding() const {
  return static_cast<float>(sources_.size()) * seeing_.footprint() /
         static_cast<float>(height_ * width_);
}

// Stars raise the cutout's own estimate of white noise, so a closer one is made if it may matter.
void Tile::spot_crowds() {
  crowded_ = crowding() > 0.15F;
  if (round_ == 0 || sources_.size() < 8) return;
  const auto stands_above = [&](float noise) { return relief_.noise().highest() > 1.25F * noise; };
  if (!crowded_ && !stands_above(white_noise_)) return;
  if (!seeing_.has(Seeing::colour_mosaic))
    white_noise_ = finest_noise(residuals()) / seeing_.noise_reduction();
  if (stands_above(white_noise_)) relief_.spot_crowds(sources_, white_noise_);
}

bool Tile::worth_another_round(Index before) const {
  // A crowd yields its stars a layer at a time, while a sparse field has yielded nearly all in two
  // rounds.
  const Index few = std::max<Index>(3, round_ == 1 ? before / 8 : before / 64);
  if (round_ == 0 || std::ssize(sources_) > before + few) return !sources_.empty();

  // Light that a model lacked has gone into the sky. That matters if it is enough to hide a star or
  // to raise a false one, or if the sky's cells are so narrow that it biases the star's own flux.
  const float cell_area = square(static_cast<float>(seeing_.sky_cell()));
  const int least_rounds = seeing_.has_narrow_cells() ? 4 : 2;
  return round_ + 1 < least_rounds || std::ranges::any_of(sources_, [&](const Source& source) {
           return source.fitted && std::abs(source.model.flux() - source.flux_under_sky) >
                                       seeing_.threshold * source.noise * cell_area;
         });
}

void Tile::load(View<const float> light) {
  height_ = light.rows();
  width_ = light.columns();
  cutout_.load(light, seeing_);
  relief_.cover(height_, width_, seeing_, cutout_.rounding_noise());
  sources_.clear();
  giants_.clear();
  crowded_ = false;
  white_noise_ = cutout_.noise() / seeing_.noise_reduction();
  for (const Patch& core : cutout_.cores()) {
    if (core.radius() < seeing_.giant_radius()) break;
    for (const Giant& giant : take_giants(cutout_.pixels(), core, seeing_, cutout_.noise())) {
      giants_.push_back(giant);
      sources_.push_back({.model = giant.model,
                          .measured = giant.model.shape,
                          .plateau_radius = giant.core_radius,
                          .fitted = false});
    }
  }
  index_sources();
}

void Tile::add(const Source& source) {
  fitter().place(source);
  sources_.push_back(source);
  neighbourhood_.add(source.model.x, source.model.y);
}

void Tile::index_sources() {
  std::erase_if(sources_, [](const Source& source) { return source.gone; });
  neighbourhood_.cover(height_, width_, (crowded_ ? 14.0F : 60.0F) * seeing_.span());
  for (const Source& source : sources_) neighbourhood_.add(source.model.x, source.model.y);
}

void Tile::add_saturated_stars() {
  for (const Patch& core : cutout_.cores()) {
    if (core.radius() >= seeing_.giant_radius()) continue;
    const auto [x, y] = core.centre();
    const float top = residuals()(core.pixels[0].y, core.pixels[0].x);
    Source source{.noise = relief_.noise().at(x, y), .plateau_radius = core.radius()};
    source.measured = seeing_.star + Shape::round(0.6F * core.radius());
    source.model = {x, y, top - relief_.sky().at(x, y).level, source.measured};
    fitter().meet_sky(source, 0);
    if (source.snr(seeing_.filter_sigma()) > 3 && !wipe_spikes(source)) add(source);
  }
}

/// If a new source is a hot pixel or a cosmic ray, wipes it from the pixels and returns true.
bool Tile::wipe_spikes(const Source& source) {
  const Index reach = std::max<Index>(1, seeing_.bin_factor() / 2);
  const Range rows = around(source.model.y, reach).within({0, height_});
  const Range columns = around(source.model.x, reach).within({0, width_});
  const float margin = 3.5F * source.noise * seeing_.noise_reduction();
  const View<const float> pixels = residuals();
  for (int wiped = 0;; ++wiped) {
    float highest = -infinity;
    Pixel top{static_cast<int>(columns.begin), static_cast<int>(rows.begin)};
    for (auto y = static_cast<int>(rows.begin); y < rows.end; ++y) {
      for (auto x = static_cast<int>(columns.begin); x < columns.end; ++x) {
        top = pixels(y, x) > highest ? Pixel{x, y} : top;
        highest = pixels(y, x) > highest ? pixels(y, x) : highest;
      }
    }
    if (wiped == rows.size() * columns.size() ||
        !cutout_.wipe_spike(top, source.sky.level, margin)) {
      return wiped > 0;
    }
  }
}

void Tile::add_peaks() {
  const std::size_t first_new = sources_.size();
  for (Source& peak : relief_.peaks(seeing_.threshold)) {
    const float leniency = relief_.noise().leniency(peak.model.x, peak.model.y);
    const float snr = peak.snr(seeing_.filter_sigma()) - glare(peak.model, first_new) / peak.noise;
    if (snr < leniency * seeing_.threshold) continue;
    peak.on_trial = leniency < 1;
    // The top of a trail may lie anywhere along it.
    peak.settled = peak.settled && round_ == 0 && seeing_.star.major() < 2 * seeing_.star.minor();
    peak.moved = round_ > 0;
    fitter().meet_sky(peak, 0);
    if (wipe_spikes(peak)) continue;
    // The peak is lower than the star by the star's own share of the sky.
    const float lost = peak.sky_response.level * peak.model.flux() /
                       peak.model.filtered_peak(seeing_.filter_sigma());
    peak.model.amplitude /= 1 - std::min(lost, 0.3F);
    add(peak);
  }
}

/// How far the relief may stand up at a peak because of the sources nearby. Those from `first_new`
/// on are still in the relief, and the others have left in it what is not Gaussian of them.
float Tile::glare(const Gaussian& peak, std::size_t first_new) const {
  const float x = peak.x;
  const float y = peak.y;
  const float sigma = seeing_.filter_sigma();
  // What a source has on its far side too is its own: the spike that a mirror's holder draws, the
  // end of a trail, or the arm of a galaxy.
  const auto opposite = [&](float dx, float dy) {
    const float value = relief_.at(x - 2 * dx, y - 2 * dy);
    return std::fmax(0.0F, std::isnan(value) ? std::fmax(relief_.at(x - dx - dy, y - dy + dx),
                                                         relief_.at(x - dx + dy, y - dy - dx))
                                             : value);
  };
  float sum = 0;
  for (const auto& [model, core_radius, reach] : giants_) {
    const float distance = square(x - model.x) + square(y - model.y);
    if (distance < square(core_radius + 1.5F * sigma)) return infinity;
    if (distance > square(1.5F * reach)) continue;
    sum = std::max(sum, 1.3F * opposite(x - model.x, y - model.y));
  }
  const float narrowest = seeing_.star.minor();
  // Under a colour filter, a narrow star's shape depends on where it falls.
  const float misfit = seeing_.misfit + seeing_.blur().xx / square(narrowest);
  const float own_height = peak.filtered_peak(sigma);
  for (const std::size_t index :
       neighbourhood_.near(x, y, (crowded_ ? 7.0F : 13.0F) * seeing_.span())) {
    const Source& other = sources_[index];
    if (other.gone || !other.fitted) continue;
    const float dx = x - other.model.x;
    const float dy = y - other.model.y;
    const Shape seen = other.model.shape + Shape::round(sigma);
    const float distance = seen.inverse().form(dx, dy);
    const float height = other.model.filtered_peak(sigma);
    // The wider it is than a star, the less is known of its profile.
    const float bloat = std::clamp(other.model.shape.minor() / narrowest - 1.3F, 0.0F, 1.0F);
    sum += height * (misfit + 0.2F * bloat) / square(1 + distance / 5);
    if (!crowded_ && height > own_height * std::max(2.0F, distance / 4) &&
        (index < first_new || distance > 14)) {
      sum += opposite(dx, dy);
    }
    // Two tops with no saddle between them are one trail.
    if (index >= first_new && distance < 8 &&
        relief_.at(x - dx / 2, y - dy / 2) > 0.9F * relief_.at(x, y))
      return infinity;
    if (distance < 9 && is_streak(other)) return infinity;
    if (!other.saturated()) continue;
    // In the first round, a saturated star is still in the relief itself.
    sum += height * (round_ == 0 ? 3 : 0.4F) * std::exp(-distance / 2);
    if (square(dx) + square(dy) < square(other.plateau_radius + 1.5F * sigma)) return infinity;
  }
  return sum;
}

void Tile::fit() {
  // The first round's sky still holds the stars, so a close fit would be wasted on it.
  const float tolerance = round_ == 0 ? 0.02F : Fitter::fine_tolerance;
  for (int sweep = 0; sweep < (crowded_ ? 2 : most_sweeps); ++sweep)
    fitter().sweep(sources_, tolerance);
}

/// Drops the sources that have faded, or have slid onto a brighter one.
void Tile::merge_twins() {
  const Fitter least_squares = fitter();
  index_sources();
  for (Source& one : sources_) {
    const Gaussian& model = one.model;
    const float faded = seeing_.threshold * (one.on_trial ? Noise::least_leniency : 0.95F);
    if (one.gone) continue;
    if (!one.saturated() && one.snr(seeing_.filter_sigma()) < faded) {
      least_squares.remove(one);
      continue;
    }
    if (!std::exchange(one.moved, false)) continue;
    const float reach = std::sqrt(2 * (model.shape.xx + model.shape.yy));
    for (const std::size_t index : neighbourhood_.near(model.x, model.y, reach)) {
      Source& other = sources_[index];
      if (&other == &one || other.gone || one.gone) continue;
      const auto rank = [](const Source& source) {
        return std::tuple(!source.fitted, source.saturated(), source.model.flux());
      };
      const auto [heir, twin] =
          rank(one) < rank(other) ? std::tie(other, one) : std::tie(one, other);
      const float apart =
          heir.model.shape.inverse().form(other.model.x - model.x, other.model.y - model.y);
      if (!twin.fitted || apart > 4) continue;
      if (apart > 1.2F) {
        if (heir.fitted && !heir.saturated() && seeing_.measured != 0)
          least_squares.join(heir, twin);
        continue;
      }
      least_squares.remove(twin);
      for (int step = 0; step < 4; ++step) least_squares.step(heir);
    }
  }
  if (std::ranges::any_of(sources_, &Source::gone)) index_sources();
}

void Tile::split_pairs() {
  const Fitter least_squares = fitter();
  const float crowding = this->crowding();
  const std::size_t before = sources_.size();
  for (std::size_t index = 0; index < before; ++index) {
    if (const auto second = least_squares.split(sources_[index], crowding))
      sources_.push_back(*second);
  }
  if (sources_.size() > before) merge_twins();
}

}  // namespace starling::stars
