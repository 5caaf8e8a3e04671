#include "stars/lines.hpp"

#include "stars/median.hpp"
#include "stars/rings.hpp"

namespace starling::stars {
namespace {

/// A view in which the lines run down the columns, or nearly.
template <class T>
struct Upright {
  View<T> pixels;
  bool turned;

  int length() const { return static_cast<int>(turned ? pixels.columns() : pixels.rows()); }
  int count() const { return static_cast<int>(turned ? pixels.rows() : pixels.columns()); }
  T& operator()(int along, int across) const {
    return turned ? pixels(across, along) : pixels(along, across);
  }
};

}  // namespace

// A band moves the low pixels of one half of a line as it does the high pixels of the other. Noise
// does not, and a row of stars moves only some of them.
bool has_bands(View<const float> pixels, bool level) {
  const Upright<const float> image{pixels, level};
  const int half = image.length() / 2;
  std::vector<float> values;
  // For each half of the lines: how their low, middle and high pixels stand out.
  std::array<std::array<std::vector<float>, 3>, 2> offsets;
  for (int line = 4; line + 4 < image.count(); line += std::max(1, image.count() / 200)) {
    for (int side = 0; side < 2; ++side) {
      values.clear();
      for (int at = side * half; at < (side + 1) * half; at += std::max(1, half / 32)) {
        const float value = image(at, line) - (image(at, line - 4) + image(at, line + 4)) / 2;
        if (!std::isnan(value)) values.push_back(value);
      }
      for (int part = 0; part < 3; ++part) {
        offsets[side][part].push_back(quantile(values, 0.3F + 0.2F * static_cast<float>(part)));
      }
    }
  }
  const auto agree = [](const std::vector<float>& firsts, const std::vector<float>& seconds) {
    // A crowd of stars skews all offsets alike.
    const float usual_first = median(firsts);
    const float usual_second = median(seconds);
    int votes = 0;
    for (std::size_t i = 0; i < firsts.size(); ++i) {
      const double product = double{firsts[i] - usual_first} * (seconds[i] - usual_second);
      votes += product > 0 ? 1 : product < 0 ? -1 : 0;
    }
    return votes > 4 * std::sqrt(firsts.size());
  };
  const auto& [first, second] = offsets;
  return half >= 32 && agree(first[1], second[1]) && agree(first[0], second[2]) &&
         agree(first[2], second[0]);
}

std::optional<Direction> find_line(std::span<const Point> points, float width) {
  constexpr std::size_t least_points = 12;
  if (points.size() < least_points) return std::nullopt;
  std::vector<Point> best;
  std::vector<Point> near;
  for_a_sample(std::ssize(points), std::ssize(points), 200, [&](Index first, Index second) {
    const Point one = points.data()[first];
    const Point other = points.data()[second];
    const Point way{other.x - one.x, other.y - one.y};
    const float reach = width * std::hypot(way.x, way.y);
    near.clear();
    for (const Point point : points) {
      const float off = (point.x - one.x) * way.y - (point.y - one.y) * way.x;
      if (std::abs(off) < reach) near.push_back(point);
    }
    if (near.size() > best.size()) best.swap(near);
  });
  if (best.size() < least_points) return std::nullopt;

  const auto count = static_cast<float>(best.size());
  Point mean;
  for (const Point point : best) mean = {mean.x + point.x / count, mean.y + point.y / count};
  Shape spread;
  for (const Point point : best) {
    const Point off{point.x - mean.x, point.y - mean.y};
    spread = spread + Shape{off.x * off.x, off.x * off.y, off.y * off.y} * (1 / count);
  }
  const bool level = spread.xx > spread.yy;
  // It must be there all along, as points in a row by chance are not.
  std::vector<int> stretches;
  stretches.reserve(best.size());
  for (const Point point : best) {
    stretches.push_back(static_cast<int>((level ? point.x : point.y) / (5 * width)));
  }
  std::ranges::sort(stretches);
  stretches.erase(std::unique(stretches.begin(), stretches.end()), stretches.end());
  bool lasting = false;
  for (std::size_t i = 7; i < stretches.size(); ++i)
    lasting = lasting || stretches[i] - stretches[i - 7] <= 8;
  if (!lasting) return std::nullopt;
  const float slope = spread.xy / std::max(spread.xx, spread.yy);
  return Direction{level, std::abs(slope) < 0.008F ? 0 : slope};
}

void remove_lines(View<float> pixels, Direction direction, const Seeing& seeing, float noise) {
  const Upright<float> image{pixels, direction.level};
  const int reach = std::clamp(static_cast<int>(20 * seeing.span()), 32, 100);
  // Each row is shifted so that the lines become columns.
  const auto drift = [&](int along) {
    return static_cast<int>(std::lround(direction.slope * static_cast<float>(along)));
  };
  const int margin = std::abs(drift(image.length()));
  const auto shift = [&](int along) { return (direction.slope > 0 ? margin : 0) - drift(along); };
  Grid<float> sheared(image.length(), round_up(image.count() + margin, slack), blank);
  for (int along = 0; along < image.length(); ++along) {
    float* row = &sheared(along, shift(along));
    for (int across = 0; across < image.count(); ++across) row[across] = image(along, across);
  }
  Grid<float> medians(sheared.rows(), sheared.columns());
  running_medians(sheared.view(), reach, medians.view());

  for (int along = 0; along < image.length(); ++along) {
    const float* row = &medians(along, shift(along));
    for (int across = 0; across < image.count(); ++across) {
      // A pixel on an oblique edge may belong to either side.
      const float jump =
          row[std::min(across + 1, image.count() - 1)] - row[std::max(across - 1, 0)];
      const bool doubtful = direction.slope != 0 && std::abs(jump) > 4 * noise;
      image(along, across) = doubtful ? blank : image(along, across) - row[across];
    }
  }
}

}  // namespace starling::stars
