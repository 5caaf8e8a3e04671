#include "stars/tile.hpp"

#include "stars/unevenness.hpp"

namespace starling::stars {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float largest_plateau_radius = 100;
constexpr int most_rounds = 10;
constexpr int most_sweeps = 8;

}  // namespace

void Tile::search(View<const float> light, const Seeing& seeing, Device& device) {
  load(light, seeing);
  for (round_ = 0; round_ < most_rounds; ++round_) {
    const Index before = std::ssize(sources_);
    relief_.update(pixels(), before, device);
    for (Source& source : sources_) {
      source.noise = relief_.noise().at(source.model.x, source.model.y);
      fitter().meet_sky(source, source.model.flux());
    }
    if (round_ == 0) add_saturated_stars();
    add_peaks();
    fit();
    if (round_ > 0) {
      merge_twins();
      split_pairs();
    }
    if (!worth_another_round(before)) break;
  }
}

bool Tile::worth_another_round(Index before) const {
  // A crowd yields its stars a layer at a time, while a sparse field has yielded nearly all in two
  // rounds.
  const Index few = std::max<Index>(3, round_ == 1 ? before / 8 : before / 64);
  if (round_ == 0 || std::ssize(sources_) > before + few) return !sources_.empty();

  // Light that a model lacked has gone into the sky. That matters if it is enough to hide a star or
  // to raise a false one, or if the sky's cells are so narrow that it biases the star's own flux.
  const float cell_area = square(static_cast<float>(seeing_.sky_cell()));
  const int least_rounds = seeing_.sky_sigmas > 12 ? 2 : 4;
  return round_ + 1 < least_rounds || std::ranges::any_of(sources_, [&](const Source& source) {
           return source.fitted && std::abs(source.model.flux() - source.flux_under_sky) >
                                       seeing_.threshold * source.noise * cell_area;
         });
}

void Tile::load(View<const float> light, const Seeing& seeing) {
  seeing_ = seeing;
  height_ = light.rows();
  width_ = light.columns();
  pixels_.reshape(height_, round_up(width_, slack) + 2 * slack);
  row_maxima_.clear();
  has_blanks_ = false;
  float faintest_row = infinity;
  for (Index y = 0; y < height_; ++y) {
    const RowSummary row =
        copy_usable(light.row(y), &light(std::min(y + 4, height_ - 1), 0), &pixels_(y, 0));
    row_maxima_.push_back(row.highest);
    has_blanks_ = has_blanks_ || row.has_blanks;
    faintest_row = std::min(faintest_row, std::abs(row.highest));
  }
  // Without noise of its own, an image still has that of rounding, to whole steps or to floats.
  const float rounding =
      std::max({0.3F * seeing.quantum / seeing.noise_reduction(), 1e-6F * faintest_row, 1e-35F});
  relief_.cover(height_, width_, seeing, rounding);
  sources_.clear();
  large_plateaus_.clear();
  index_sources();
  saturation_ = seeing.saturation;
}

void Tile::add(const Source& source) {
  fitter().place(source);
  sources_.push_back(source);
  neighbourhood_.add(source.model.x, source.model.y);
}

void Tile::index_sources() {
  std::erase_if(sources_, [](const Source& source) { return source.gone; });
  neighbourhood_.cover(height_, width_, 9 * seeing_.filter_sigma());
  for (const Source& source : sources_) neighbourhood_.add(source.model.x, source.model.y);
}

std::vector<Plateau> Tile::saturated_patches() {
  const float top = std::ranges::max(row_maxima_);
  // Where the file does not say, a flat top shows the level. Symmetry alone can make four equal.
  if (top < 0.98F * saturation_) {
    const float clear = std::max(3 * relief_.noise().typical(), 10 * seeing_.quantum);
    const auto flat_top = [](const Plateau& plateau) { return plateau.area > 4; };
    if (std::ranges::none_of(find_plateaus(pixels(), row_maxima_, top), flat_top) ||
        top - relief_.sky().typical_level() < clear) {
      return {};
    }
    saturation_ = top;
  }
  // Compression and colour leave a clipped core a little uneven.
  const float level = saturation_ - std::min(0.02F * std::abs(saturation_), 4 * seeing_.quantum);
  return find_plateaus(pixels(), row_maxima_, level);
}

void Tile::add_saturated_stars() {
  const std::vector<Plateau> plateaus = saturated_patches();
  if (plateaus.empty()) return;
  const float typical_sky = relief_.sky().typical_level();
  const float typical_noise = relief_.noise().typical();
  for (const Plateau& plateau : plateaus) {
    const float radius = plateau.radius();
    Source source{.noise = relief_.noise().at(plateau.x, plateau.y), .plateau_radius = radius};
    source.fitted = radius < 0.3F * static_cast<float>(seeing_.sky_cell());
    const float sky = source.fitted ? relief_.sky().at(plateau.x, plateau.y).level : typical_sky;
    source.measured = seeing_.star + Shape::round(0.6F * radius);
    source.model = {plateau.x, plateau.y, saturation_ - sky, source.measured};
    fitter().meet_sky(source, 0);
    if (radius < 2 && fitter().repair_spike(source)) continue;
    if (!source.fitted) large_plateaus_.push_back(plateau);

    const auto box = static_cast<float>(plateau.bounds.rows.size() * plateau.bounds.columns.size());
    const bool compact = radius < largest_plateau_radius && plateau.area > 0.1F * box;
    const float least = 3 * std::min(source.noise, typical_noise);
    if (compact && source.model.filtered_peak(seeing_.filter_sigma()) > least) add(source);
  }
}

void Tile::add_peaks() {
  for (Source& peak : relief_.peaks()) {
    fitter().meet_sky(peak, 0);
    const float snr =
        peak.snr(seeing_.filter_sigma()) - glare(peak.model.x, peak.model.y) / peak.noise;
    if (snr < seeing_.threshold || fitter().repair_spike(peak)) continue;
    // The peak is lower than the star by the star's own share of the sky.
    const float lost = peak.sky_response.level * peak.model.flux() /
                       peak.model.filtered_peak(seeing_.filter_sigma());
    peak.model.amplitude /= 1 - std::min(lost, 0.3F);
    add(peak);
  }
}

/// How far the relief may stand up here because the stars nearby are not quite Gaussian.
float Tile::glare(float x, float y) const {
  const float sigma = seeing_.filter_sigma();
  for (const Plateau& plateau : large_plateaus_) {
    const float reach = std::min(1.5F * plateau.radius(), plateau.radius() + 30) + 2 * sigma;
    if (square(x - plateau.x) + square(y - plateau.y) < square(reach)) return infinity;
  }
  const float usual_error = (seeing_.measured != 0 ? 0.05F : 0.1F) +
                            0.4F * std::max(seeing_.wings, std::abs(seeing_.flux_factor - 1));
  float sum = 0;
  neighbourhood_.for_each_near(x, y, [&](std::size_t index) {
    const Source& other = sources_[index];
    if (other.gone) return;
    const float dx = x - other.model.x;
    const float dy = y - other.model.y;
    const float distance = (other.model.shape + Shape::round(sigma)).inverse().form(dx, dy);
    const float height = other.model.filtered_peak(sigma);
    // The wider it is than a star, the less is known of its profile.
    const float bloat =
        std::clamp(other.model.shape.minor() / seeing_.star.minor() - 1.3F, 0.0F, 1.0F);
    sum += height * (usual_error + 0.2F * bloat) / square(1 + distance / 5);
    if (distance < 9 && is_streak(other)) sum = infinity;
    if (!other.saturated()) return;
    // In the first round, a saturated star is still in the relief itself.
    sum += height * (round_ == 0 ? 3 : 0.4F) * std::exp(-distance / 2);
    if (square(dx) + square(dy) < square(other.plateau_radius + 1.5F * sigma)) sum = infinity;
  });
  return sum;
}

void Tile::fit() {
  const Fitter least_squares = fitter();
  // The first round's sky still holds the stars, so a close fit would be wasted on it.
  const float tolerance = round_ == 0 ? 0.02F : 0.003F;
  for (int sweep = 0; sweep < most_sweeps; ++sweep) {
    for (Source& source : sources_) {
      if (sweep == 0 || !source.settled) least_squares.step(source, tolerance);
    }
  }
}

/// Drops the sources that have faded, or have slid onto a brighter one.
void Tile::merge_twins() {
  const Fitter least_squares = fitter();
  const float faded = 0.95F * seeing_.threshold;
  index_sources();
  for (Source& source : sources_) {
    const Gaussian& model = source.model;
    Source* heir = nullptr;
    neighbourhood_.for_each_near(model.x, model.y, [&](std::size_t index) {
      Source& other = sources_[index];
      if (&other == &source || other.gone) return;
      const float distance =
          other.model.shape.inverse().form(model.x - other.model.x, model.y - other.model.y);
      if (distance < 1.2F && std::pair(other.saturated(), other.model.flux()) >=
                                 std::pair(source.saturated(), model.flux())) {
        heir = &other;
      }
    });
    if (heir == nullptr && (source.saturated() || source.snr(seeing_.filter_sigma()) > faded)) {
      continue;
    }
    least_squares.remove(source);
    for (int step = 0; heir != nullptr && step < 4; ++step) least_squares.step(*heir);
  }
  if (std::ranges::any_of(sources_, &Source::gone)) index_sources();
}

void Tile::split_pairs() {
  const Fitter least_squares = fitter();
  // How many other stars lie within three sigmas of one, on average. In a sparse field, an
  // elongated source is more likely a galaxy or a fault of the optics.
  const float crowding = static_cast<float>(sources_.size()) * pi *
                         square(3 * seeing_.star.sigma()) / static_cast<float>(height_ * width_);
  const float odds = 2 * std::log(crowding / 0.3F);
  const std::size_t before = sources_.size();
  for (std::size_t index = 0; index < before; ++index) {
    if (const auto second = least_squares.split(sources_[index], odds)) sources_.push_back(*second);
  }
  if (sources_.size() > before) merge_twins();
}

/// The share of the pixels within some sigmas of a model's centre that are blank.
float Tile::blank_share(const Gaussian& model, float sigmas) const {
  if (!has_blanks_) return 0;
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

bool Tile::is_star(const Source& source) const {
  const float snr = source.snr(seeing_.filter_sigma());
  if (source.saturated()) {
    // A broad flat top is evidence in itself, while noise too can reach the top in a pixel or two.
    const bool broad = source.plateau_radius > std::max(1.5F, seeing_.filter_sigma());
    return !source.fitted ||
           ((broad || snr > seeing_.threshold) && relief_.prominence(source.model) > 1.5F);
  }
  const bool odd_shape = source.model.shape.major() > 1.7F * seeing_.star.major();
  const bool step_in_the_sky =
      odd_shape && source.model.amplitude < 3.5F * unevenness(residuals(), source.model);
  const float widest =
      std::min(2.5F * seeing_.filter_sigma(), 0.27F * static_cast<float>(seeing_.sky_cell()));
  const bool bump_of_the_sky = source.model.shape.sigma() > widest && snr < 30;
  const bool cosmic_ray =
      seeing_.measured != 0 && source.measured.minor() < (0.5F - 8 / snr) * seeing_.star.minor();
  return !bump_of_the_sky && !step_in_the_sky && !cosmic_ray && !is_streak(source) &&
         relief_.prominence(source.model) > 3 && blank_share(source.model, 1.5F) < 0.6F;
}

std::vector<Source> Tile::stars() const {
  std::vector<Source> stars;
  stars.reserve(sources_.size());
  std::ranges::copy_if(sources_, std::back_inserter(stars),
                       [&](const Source& source) { return is_star(source); });
  return stars;
}

Star Tile::measure(const Source& source) const {
  const Gaussian& model = source.model;
  const float sigma = model.shape.sigma();
  bool blended = false;
  neighbourhood_.for_each_near(model.x, model.y, [&](std::size_t index) {
    const Gaussian& other = sources_[index].model;
    const float distance = square(other.x - model.x) + square(other.y - model.y);
    blended = blended ||
              (distance > 0 && distance < square(fwhm_per_sigma * (sigma + other.shape.sigma())));
  });
  const float to_edge = 0.5F + std::min({model.x, model.y, static_cast<float>(width_ - 1) - model.x,
                                         static_cast<float>(height_ - 1) - model.y});
  const bool at_edge = to_edge < 3 * sigma || blank_share(model, 3) > 0;
  return {.x = model.x,
          .y = model.y,
          .flux = model.flux() * seeing_.flux_factor,
          .peak = model.amplitude * seeing_.peak_factor,
          .snr = source.snr(seeing_.filter_sigma()),
          .fwhm = fwhm_per_sigma * sigma * seeing_.width_factor,
          .elongation = std::sqrt(model.shape.major() / model.shape.minor()),
          .flags = (source.saturated() ? Star::saturated : 0) | (at_edge ? Star::at_edge : 0) |
                   (blended ? Star::blended : 0)};
}

}  // namespace starling::stars
