#include "stars/tile.hpp"

#include <array>
#include <numeric>

#include "stars/in_parallel.hpp"

namespace starling::stars {
namespace {

constexpr float no_level = std::numeric_limits<float>::infinity();
constexpr float largest_plateau_radius = 100;

std::vector<float> gaussian_taps(const Seeing& seeing) {
  std::vector<float> taps;
  for (Index k = 0; k <= seeing.filter_radius(); ++k) {
    taps.push_back(std::exp(-square(static_cast<float>(k) / seeing.filter_sigma()) / 2));
  }
  const float sum = 2 * std::accumulate(taps.begin(), taps.end(), 0.0F) - taps[0];
  for (float& tap : taps) tap /= sum;
  return taps;
}

/// The top of the parabola through three values around a maximum.
struct Vertex {
  Vertex(float before, float centre, float after) {
    const float bend = 2 * centre - before - after;
    offset = bend > 0 ? (after - before) / (2 * bend) : 0;
    rise = offset * (after - before) / 4;
  }
  float offset;
  float rise;
};

}  // namespace

void Tile::load(View<const float> light, const Seeing& seeing) {
  seeing_ = seeing;
  height_ = light.rows();
  width_ = light.columns();
  taps_ = gaussian_taps(seeing);
  pixels_.reshape(height_, round_up(width_, slack) + slack);
  row_maxima_.clear();
  for (Index y = 0; y < height_; ++y) {
    std::fill_n(&pixels_(y, pixels_.columns() - 2 * slack), 2 * slack, 0.0F);
    row_maxima_.push_back(copy_usable(light.row(y), &pixels_(y, 0)));
  }
  const Index margin = std::ssize(taps_);
  flat_.reshape(height_ + 2 * margin, round_up(width_ + 2 * margin + slack, slack));
  for (Index y = 0; y < flat_.rows(); ++y) {
    const bool inside = y >= margin && y < margin + height_;
    std::fill_n(&flat_(y, 0), inside ? margin : flat_.columns(), 0.0F);
  }
  filtered_.reshape(height_ + 2, round_up(width_ + 2 + slack, slack));

  sky_.cover(height_, width_, seeing.sky_cell());
  // Without noise of its own, an image still has that of rounding.
  const float rounding = std::max(
      0.3F * seeing.quantum / (2 * std::sqrt(pi) * seeing.filter_sigma()),
      1e-6F * std::abs(std::ranges::min(row_maxima_, {}, [](float top) { return std::abs(top); })));
  noise_.cover(height_, width_, seeing, std::max(rounding, 1e-35F));
  sources_.clear();
  large_plateaus_.clear();
  index_sources();
  saturation_ = seeing.saturation;
  round_ = 0;
  finished_ = false;
}

View<float> Tile::flat() {
  const Index margin = std::ssize(taps_);
  return flat_.view().part({margin, margin + height_}, {margin, margin + width_});
}

MatchedFilter Tile::prepare() {
  const Index margin = std::ssize(taps_);
  sky_.estimate(pixels());
  sky_.subtract(pixels(), flat());
  for (Index y = 0; y < height_; ++y) std::fill_n(&flat()(y, width_), margin, 0.0F);
  return {flat_.view().part({0, flat_.rows()}, {0, width_ + 2 * margin}),
          filtered_.view().part({0, height_ + 2}, {0, width_ + 2}), taps_};
}

void Tile::examine() {
  const auto count = [&] { return static_cast<float>(sources_.size()); };
  const float before = count();
  // Each fit has soaked up the noise of about this area, which the estimate would miss.
  const float soaked =
      before * 5 * square(seeing_.filter_sigma()) / static_cast<float>(height_ * width_);
  noise_.estimate(filtered(), flat(), 1 / std::sqrt(1 - std::min(soaked, 0.5F)));
  for (Source& source : sources_) source.noise = noise_.at(source.model.x, source.model.y);

  if (round_ == 0) add_saturated_stars();
  add_peaks();
  fit();
  split_pairs();
  ++round_;
  const bool few_new = count() - before <= std::max(3.0F, 0.015F * before);
  finished_ = sources_.empty() || (round_ > 1 && few_new) || round_ >= 10;
}

void Tile::add(const Source& source) {
  Fitter(pixels(), sky_, seeing_).place(source);
  sources_.push_back(source);
  neighbourhood_.add(source.model.x, source.model.y);
}

void Tile::index_sources() {
  std::erase_if(sources_, [](const Source& source) { return source.gone; });
  neighbourhood_.cover(height_, width_, 9 * seeing_.filter_sigma());
  for (const Source& source : sources_) neighbourhood_.add(source.model.x, source.model.y);
}

void Tile::add_saturated_stars() {
  const float top = std::ranges::max(row_maxima_);
  const auto stands_clear = [&](const Plateau& plateau) {
    const float sky = sky_.at(plateau.x, plateau.y).level;
    return top - sky > 30 * noise_.at(plateau.x, plateau.y) ||
           (plateau.radius() > seeing_.filter_sigma() && top - std::ranges::min(row_maxima_) > 0);
  };
  // Where the file does not say, a flat top shows the level. Symmetry alone can make four equal.
  if (top < 0.98F * saturation_) {
    const auto flat_top = [&](const Plateau& plateau) {
      return plateau.area > 4 && stands_clear(plateau);
    };
    if (std::ranges::none_of(find_plateaus(pixels(), row_maxima_, top), flat_top)) return;
    saturation_ = top;
  }
  // Compression and colour leave a clipped core a little uneven.
  const float level = saturation_ - std::min(0.02F * std::abs(saturation_), 4 * seeing_.quantum);
  for (const Plateau& plateau : find_plateaus(pixels(), row_maxima_, level)) {
    const float noise = noise_.at(plateau.x, plateau.y);
    const float radius = plateau.radius();
    const Pixel centre{static_cast<int>(std::lround(plateau.x)),
                       static_cast<int>(std::lround(plateau.y))};
    if (radius < 2 && repair_spike(centre, noise)) continue;
    Source source{.noise = noise, .plateau_radius = radius};
    source.fitted = radius < 0.3F * static_cast<float>(seeing_.sky_cell());
    const float sky = source.fitted ? sky_.at(plateau.x, plateau.y).level : sky_.typical_level();
    source.model = {plateau.x, plateau.y, saturation_ - sky,
                    seeing_.star + Shape::round(0.6F * radius)};
    source.measured = source.model.shape;
    if (!source.fitted) large_plateaus_.push_back(plateau);
    const auto box = static_cast<float>(plateau.bounds.rows.size() * plateau.bounds.columns.size());
    const bool compact = radius < largest_plateau_radius && plateau.area > 0.1F * box;
    if (compact && source.model.filtered_peak(seeing_.filter_sigma()) >
                       seeing_.threshold * std::min(noise, noise_.typical()))
      add(source);
  }
}

void Tile::add_peaks() {
  const float sigma = seeing_.filter_sigma();
  const View<const float> image = filtered();
  std::vector<Source> peaks;
  // The top of a narrow peak can lie well above the pixels around it.
  for (const auto [x, y] : noise_.maxima(image, 0.75F * seeing_.threshold)) {
    const Vertex across(image(y, x - 1), image(y, x), image(y, x + 1));
    const Vertex down(image(y - 1, x), image(y, x), image(y + 1, x));
    Source peak{.model = {static_cast<float>(x) + across.offset,
                          static_cast<float>(y) + down.offset, 1, seeing_.star},
                .measured = seeing_.star};
    peak.model.amplitude =
        (image(y, x) + across.rise + down.rise) / peak.model.filtered_peak(sigma);
    peak.noise = noise_.at(peak.model.x, peak.model.y);
    if (peak.snr(sigma) > seeing_.threshold && !on_ridge(peak)) peaks.push_back(peak);
  }
  std::ranges::stable_sort(peaks, std::greater(),
                           [](const Source& peak) { return peak.model.amplitude; });
  for (const Source& peak : peaks) {
    const auto& [x, y, amplitude, shape] = peak.model;
    if (peak.snr(sigma) - glare(x, y) / peak.noise < seeing_.threshold) continue;
    if (!repair_spike({static_cast<int>(std::lround(x)), static_cast<int>(std::lround(y))},
                      peak.noise))
      add(peak);
  }
}

/// How far the filtered residuals may stand up here because the stars nearby are not quite
/// Gaussian.
float Tile::glare(float x, float y) const {
  for (const Plateau& plateau : large_plateaus_) {
    const float reach =
        std::min(1.5F * plateau.radius(), plateau.radius() + 30) + 2 * seeing_.filter_sigma();
    if (square(x - plateau.x) + square(y - plateau.y) < square(reach)) return no_level;
  }
  const float sigma = seeing_.filter_sigma();
  const float share =
      0.05F + 0.3F * std::abs(seeing_.flux_factor - 1) + (seeing_.measured != 0 ? 0 : 0.05F);
  float sum = 0;
  neighbourhood_.for_each_near(x, y, [&](int index) {
    const Source& other = sources_[index];
    const float distance = (other.model.shape + Shape::round(sigma))
                               .inverse()
                               .form(x - other.model.x, y - other.model.y);
    const float height = other.model.filtered_peak(sigma);
    // The wider it is than a star, the less is known of its profile.
    const float bloat =
        std::clamp(other.model.shape.minor() / seeing_.star.minor() - 1.3F, 0.0F, 1.0F);
    sum += height * (share + 0.2F * bloat) / square(1 + distance / 5);
    if (other.saturated() && square(x - other.model.x) + square(y - other.model.y) <
                                 square(other.plateau_radius + 1.5F * sigma))
      sum = no_level;
    if (other.saturated()) sum += height * (round_ == 0 ? 3 : 0.4F) * std::exp(-distance / 2);
  });
  return sum;
}

/// A hot pixel or a cosmic ray falls off faster than any star, along one axis at least. It is
/// replaced by the mean of its neighbours along that axis.
bool Tile::repair_spike(Pixel near, float noise) {
  const View<float> image = pixels();
  const Range rows = Range{near.y - 1, near.y + 2}.within({0, height_});
  const Range columns = Range{near.x - 1, near.x + 2}.within({0, width_});
  const float sky = sky_.at(static_cast<float>(near.x), static_cast<float>(near.y)).level;
  const float pixel_noise = noise * 2 * std::sqrt(pi) * seeing_.filter_sigma();
  const float variance = seeing_.measured != 0 ? seeing_.star.minor() : square(0.4F);
  const float of_a_star = std::exp(-1 / (2 * variance));
  bool repaired = false;
  for (int repairs = 0; repairs < 9; ++repairs) {
    float top = -no_level;
    Index x = near.x;
    Index y = near.y;
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index column = columns.begin; column < columns.end; ++column) {
        if (image(row, column) > top)
          std::tie(top, x, y) = std::tuple(image(row, column), column, row);
      }
    }
    if (top == -no_level || width_ < 2 || height_ < 2) break;
    const auto mean_beside = [&](Index dx, Index dy) {
      const auto mirrored = [](Index at, Index size) {
        return at < 0 ? 1 : at == size ? size - 2 : at;
      };
      return (image(mirrored(y - dy, height_), mirrored(x - dx, width_)) +
              image(mirrored(y + dy, height_), mirrored(x + dx, width_))) /
             2;
    };
    const float beside = std::fmin(mean_beside(1, 0), mean_beside(0, 1));
    const float expected = of_a_star * (top - sky);
    const bool too_sharp =
        beside - sky < 0.35F * expected && expected - (beside - sky) > 3.5F * pixel_noise;
    if (!too_sharp) break;
    image(y, x) = beside;
    repaired = true;
  }
  return repaired;
}

void Tile::fit() {
  const Fitter fitter(pixels(), sky_, seeing_);
  for (int sweep = 0; sweep < 8; ++sweep) {
    // With the new sources roughly out, the sky under them is much truer.
    if (sweep == 1 && round_ == 0) sky_.estimate(pixels());
    for (Source& source : sources_) {
      if (sweep < (round_ == 0 ? 2 : 1) || !source.settled) fitter.step(source);
    }
  }
  merge_twins();
}

/// Drops the sources that have faded, or have slid onto a brighter one.
void Tile::merge_twins() {
  const Fitter fitter(pixels(), sky_, seeing_);
  index_sources();
  for (Source& source : sources_) {
    const Gaussian& model = source.model;
    Source* heir = nullptr;
    neighbourhood_.for_each_near(model.x, model.y, [&](int index) {
      Source& other = sources_[index];
      const bool outshines = other.saturated() == source.saturated()
                                 ? other.model.flux() >= model.flux()
                                 : other.saturated();
      if (&other == &source || other.gone || !outshines) return;
      if (other.model.shape.inverse().form(model.x - other.model.x, model.y - other.model.y) < 1.2F)
        heir = &other;
    });
    const bool faded =
        !source.saturated() && source.snr(seeing_.filter_sigma()) < 0.85F * seeing_.threshold;
    if (heir == nullptr && !faded) continue;
    fitter.remove(source);
    for (int step = 0; heir != nullptr && step < 4; ++step) fitter.step(*heir);
  }
  index_sources();
}

void Tile::split_pairs() {
  const Fitter fitter(pixels(), sky_, seeing_);
  // The chance of a second star within three sigmas, against the odd star that is elongated itself.
  const float crowding = static_cast<float>(sources_.size()) * 9 * pi *
                         square(seeing_.star.sigma()) / static_cast<float>(height_ * width_);
  const float odds = 2 * std::log(crowding / 0.3F);
  const std::size_t before = sources_.size();
  for (std::size_t index = 0; index < before; ++index) {
    if (const auto second = fitter.split(sources_[index], odds)) sources_.push_back(*second);
  }
  if (sources_.size() > before) merge_twins();
}

/// A star stands above the residuals on a ring around it. A knot of an edge, a trail or a
/// diffraction spike does not, nor a bump of noise where the noise is stronger than estimated.
float Tile::prominence(const Source& source) const {
  float squares = 0;
  for (const float widths : {2.3F, 3.5F}) {
    for (const float value : ring(source.model, widths)) squares += square(value) / 32;
  }
  return source.model.filtered_peak(seeing_.filter_sigma()) / std::sqrt(squares);
}

/// The filtered image on a ring, whose radius is in widths of the filtered model.
std::array<float, 16> Tile::ring(const Gaussian& model, float widths) const {
  constexpr std::array<float, 16> cosines{1,       0.924F,  0.707F, 0.383F,  0,       -0.383F,
                                          -0.707F, -0.924F, -1,     -0.924F, -0.707F, -0.383F,
                                          0,       0.383F,  0.707F, 0.924F};
  // Cholesky's factor turns a circle into the model's ellipse.
  const Shape shape = (model.shape + Shape::round(seeing_.filter_sigma())) * square(widths);
  const float wide = std::sqrt(shape.xx);
  const float slant = shape.xy / wide;
  const float tall = std::sqrt(shape.yy - square(slant));
  const View<const float> image = filtered();
  std::array<float, 16> values{};
  for (std::size_t i = 0; i < values.size(); ++i) {
    const float x = model.x + wide * cosines[i];
    const float y = model.y + slant * cosines[i] + tall * cosines[(i + 12) % 16];
    const auto left = static_cast<int>(x);
    const auto top = static_cast<int>(y);
    if (x < 0 || left >= width_ || y < 0 || top >= height_) continue;
    const float across = x - static_cast<float>(left);
    values[i] = mix(mix(image(top, left), image(top, left + 1), across),
                    mix(image(top + 1, left), image(top + 1, left + 1), across),
                    y - static_cast<float>(top));
  }
  return values;
}

/// Whether the light carries on from a peak in two directions, as along an edge, a trail or the
/// wing of a bright star. Taken as stars, such peaks would pave it over. A star between two others
/// passes in a later round, once they are subtracted.
bool Tile::on_ridge(const Source& peak) const {
  const float height = peak.model.filtered_peak(seeing_.filter_sigma());
  // A bloated star is high all round at first, so the ring grows until it leaves the star
  // somewhere.
  std::array<float, 16> around = ring(peak.model, 2);
  for (const float widths : {3.0F, 4.5F, 7.0F}) {
    if (std::ranges::min(around) > 0.2F * height) around = ring(peak.model, widths);
  }
  const float base = std::max(0.0F, std::ranges::min(around));
  const float high = std::max(mix(base, height, 0.45F), 3 * peak.noise);
  for (std::size_t i = 0; i < around.size(); ++i) {
    const auto opposite = [&](std::size_t turn) { return around[(i + turn) % around.size()]; };
    if (around[i] > high && std::max({opposite(6), opposite(7), opposite(8)}) > high) return true;
  }
  return false;
}

/// The share of the pixels within some sigmas of a model's centre that are blank.
float Tile::blank_share(const Gaussian& model, float sigmas) const {
  if (!sky_.has_blanks()) return 0;
  const Index reach = std::max(1L, std::lround(sigmas * model.shape.sigma()));
  const auto around = [&](float centre, Index size) {
    return Range{std::lround(centre), std::lround(centre) + 1}.widened(reach).within({0, size});
  };
  const View<const float> core =
      residuals().part(around(model.y, height_), around(model.x, width_));
  Index blanks = 0;
  for (Index y = 0; y < core.rows(); ++y) {
    blanks += std::ranges::count_if(core.row(y), [](float value) { return std::isnan(value); });
  }
  return static_cast<float>(blanks) / static_cast<float>(core.rows() * core.columns());
}

bool Tile::is_star(const Source& source) const {
  if (source.saturated()) return !source.fitted || prominence(source) > 1.5F;
  const float snr = source.snr(seeing_.filter_sigma());
  const bool diffuse =
      source.model.shape.sigma() >
          std::min(2.5F * seeing_.filter_sigma(), 0.27F * static_cast<float>(seeing_.sky_cell())) &&
      snr < 30;
  const bool thin =
      seeing_.measured != 0 && source.measured.minor() < (0.5F - 8 / snr) * seeing_.star.minor();
  return !diffuse && !thin && prominence(source) > 3 && blank_share(source.model, 1.5F) < 0.6F;
}

std::vector<Source> Tile::stars() const {
  std::vector<Source> stars;
  std::ranges::copy_if(sources_, std::back_inserter(stars),
                       [&](const Source& source) { return is_star(source); });
  return stars;
}

Star Tile::measure(const Source& source) const {
  const Gaussian& model = source.model;
  const float sigma = model.shape.sigma();
  bool blended = false;
  neighbourhood_.for_each_near(model.x, model.y, [&](int index) {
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

void search(std::span<Tile> tiles, Device& device) {
  std::vector<MatchedFilter> filters(tiles.size());
  while (!std::ranges::all_of(tiles, &Tile::finished)) {
    in_parallel(tiles.size(), [&](std::size_t i) {
      if (!tiles[i].finished()) filters[i] = tiles[i].prepare();
    });
    for (std::size_t i = 0; i < tiles.size(); ++i) {
      if (!tiles[i].finished()) device.run(filters[i]);
    }
    in_parallel(tiles.size(), [&](std::size_t i) {
      if (!tiles[i].finished()) tiles[i].examine();
    });
  }
}

}  // namespace starling::stars
