#include "stars/seams.hpp"

#include <cmath>
#include <numeric>
#include <ranges>

namespace starling::stars {
namespace {

constexpr double widest_margin = 30;

/// How far two tiles may differ on a star's centre. The fit cannot resolve two stars twice as far
/// apart, so such a pair of sightings is one star.
double margin_of(const Star& star) {
  return std::clamp(0.2 * star.fwhm, 0.3, widest_margin);
}

bool precedes(const Sighting& first, const Sighting& second) {
  return std::pair(first.star.y, first.star.x) < std::pair(second.star.y, second.star.x);
}

/// Keeps one of two sightings of a star. The search runs along x, as a band is wide and low.
void drop_twins(std::vector<Sighting>& sorted) {
  std::vector<Sighting*> seam;
  for (Sighting& sighting : sorted) {
    if (sighting.on_seam != 0) seam.push_back(&sighting);
  }
  std::ranges::sort(seam, {}, [](const Sighting* sighting) { return sighting->star.x; });
  constexpr std::int64_t twin = -1;
  for (auto left = seam.begin(); left != seam.end(); ++left) {
    const Star& one = (*left)->star;
    const double last_x = one.x + margin_of(one) + widest_margin;
    for (auto right = left + 1; right != seam.end() && (*right)->star.x <= last_x; ++right) {
      const Star& other = (*right)->star;
      const double reach = margin_of(one) + margin_of(other);
      if (std::abs(one.y - other.y) > reach ||
          std::hypot(one.x - other.x, one.y - other.y) > reach) {
        continue;
      }
      // The tile that saw more of a large star measured more light.
      const auto [first, second] = std::minmax(*left, *right);
      (first->star.flux >= second->star.flux ? second : first)->on_seam = twin;
    }
  }
  std::erase_if(sorted, [](const Sighting& sighting) { return sighting.on_seam == twin; });
}

}  // namespace

std::optional<Sighting> sight(const Star& star, Block tile) {
  const auto depth = [](double position, Range range) {
    return std::min(position + 0.5 - static_cast<double>(range.begin),
                    static_cast<double>(range.end) - 0.5 - position);
  };
  const double inside = std::min(depth(star.x, tile.columns), depth(star.y, tile.rows));
  if (inside < -margin_of(star)) return std::nullopt;
  return Sighting{star, inside < 3 * margin_of(star) ? 1 : 0};
}

// First into as many thin rows as there are sightings, which leaves next to nothing to compare.
void sort_by_position(std::span<Sighting> sightings) {
  if (sightings.empty()) return;
  const auto [top, bottom] =
      std::ranges::minmax(sightings | std::views::transform(&Sighting::star), {}, &Star::y);
  const double per_row = static_cast<double>(sightings.size()) / (bottom.y - top.y + 1);
  const auto row_of = [&, first = top.y](const Sighting& one) {
    return static_cast<std::size_t>((one.star.y - first) * per_row);
  };
  std::vector<std::size_t> ends(sightings.size() + 1);
  for (const Sighting& sighting : sightings) ++ends[row_of(sighting) + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  for (const Sighting& sighting : std::vector(sightings.begin(), sightings.end())) {
    sightings[ends[row_of(sighting)]++] = sighting;
  }
  for (std::size_t begin = 0; const std::size_t end : ends) {
    if (end > begin + 1) std::ranges::sort(sightings.subspan(begin, end - begin), precedes);
    begin = end;
  }
}

std::vector<Star> Stitcher::add(Range rows, std::span<const Sighting> sightings) {
  const auto old = std::ssize(pending_);
  pending_.insert(pending_.end(), sightings.begin(), sightings.end());
  std::ranges::inplace_merge(pending_, pending_.begin() + old, precedes);

  drop_twins(pending_);
  return release(static_cast<double>(rows.end) - 3 * widest_margin - 1);
}

std::vector<Star> Stitcher::finish() {
  return release(std::numeric_limits<double>::infinity());
}

std::vector<Star> Stitcher::release(double above) {
  const auto end = std::ranges::partition_point(
      pending_, [&](const Sighting& sighting) { return sighting.star.y < above; });
  const auto released =
      std::ranges::subrange(pending_.begin(), end) | std::views::transform(&Sighting::star);
  std::vector<Star> stars(released.begin(), released.end());
  pending_.erase(pending_.begin(), end);
  return stars;
}

}  // namespace starling::stars
