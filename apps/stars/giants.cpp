#include "stars/giants.hpp"

#include <optional>

#include "stars/median.hpp"
#include "stars/rings.hpp"

namespace starling::stars {
namespace {

/// The middle of a circle that fits into a core.
struct Hub {
  Pixel deepest;
  float depth = 0;
  Point sum;
  float count = 0;

  Point centre() const { return {sum.x / count, sum.y / count}; }
};

float depth_in(const Patch& core, Pixel at) {
  int least = std::numeric_limits<int>::max();
  for (const auto [x, y] : core.shore) {
    least = std::min(least, (x - at.x) * (x - at.x) + (y - at.y) * (y - at.y));
  }
  return std::sqrt(static_cast<float>(least));
}

/// One for each part of a core that a waist sets apart. Charge that bled along a column is narrow,
/// and so does not move a hub.
std::vector<Hub> hubs_of(const Patch& core) {
  std::vector<std::pair<float, Pixel>> depths;
  // A large core needs no more than a lattice of its pixels.
  const int spacing = 1 + static_cast<int>(core.radius() / 15);
  for (const Pixel at : core.pixels) {
    const Pixel first = core.pixels[0];
    if ((at.x - first.x) % spacing != 0 || (at.y - first.y) % spacing != 0) continue;
    depths.emplace_back(depth_in(core, at), at);
  }
  std::ranges::stable_sort(depths, std::greater(), &std::pair<float, Pixel>::first);

  std::vector<Hub> hubs;
  for (const auto& [depth, at] : depths) {
    if (depth < 0.4F * depths[0].first) break;
    const auto joins = [&, depth = depth, at = at](const Hub& hub) {
      const Pixel way{hub.deepest.x - at.x, hub.deepest.y - at.y};
      if (std::hypot(way.x, way.y) < hub.depth) return true;
      for (int fifths = 1; fifths < 5; ++fifths) {
        const Pixel between = at + Pixel{way.x * fifths / 5, way.y * fifths / 5};
        if (depth_in(core, between) < 0.9F * depth - 0.9F) return false;
      }
      return true;
    };
    auto hub = std::ranges::find_if(hubs, joins);
    if (hub == hubs.end()) hub = hubs.insert(hubs.end(), Hub{at, depth, {}, 0});
    if (depth < hub->depth - 0.45F) continue;
    hub->sum = {hub->sum.x + static_cast<float>(at.x), hub->sum.y + static_cast<float>(at.y)};
    ++hub->count;
  }
  return hubs;
}

/// How far the light stays above `level` in each direction, or NaN where that cannot be seen.
std::array<float, 16> reaches(View<const float> pixels, const Rings& rings, float level,
                              float radius) {
  std::array<float, compass.size()> found{};
  const float step = std::max(0.5F, radius / 12);
  for (std::size_t turn = 0; turn < found.size(); ++turn) {
    float at = 0;
    float before = infinity;
    float value = infinity;
    while (value > level && at < 3 * radius + 6) {
      at += step;
      before = std::exchange(value, value_at(pixels, rings.point(compass[turn], at)));
    }
    found[turn] = value > level ? at : at - step * (level - value) / (before - value);
  }
  return found;
}

/// The point about which the outline at `level` is symmetric, or nothing if it is far from round.
std::optional<Point> centre_of_outline(View<const float> pixels, Point centre, Shape shape,
                                       float level, float radius) {
  for (int round = 0; round < 3; ++round) {
    const Rings rings(centre, shape);
    const std::array outline = reaches(pixels, rings, level, radius);
    std::vector<float> seen(outline.begin(), outline.end());
    std::erase_if(seen, [](float reach) { return std::isnan(reach); });
    const float usual = quantile(seen, 0.4F);
    const auto is_usual = [&](float reach) { return std::abs(reach - usual) < 0.3F * usual + 1; };
    if (2 * std::ranges::count_if(seen, is_usual) < std::ssize(seen) || usual > 1.8F * radius + 3) {
      return std::nullopt;
    }
    Point shift;
    for (std::size_t turn = 0; turn < 8; ++turn) {
      if (!is_usual(outline[turn]) || !is_usual(outline[turn + 8])) continue;
      const float offset = (outline[turn] - outline[turn + 8]) / 8;
      shift = {shift.x + offset * compass[turn].x, shift.y + offset * compass[turn].y};
    }
    centre = rings.point(shift, 1);
  }
  return centre;
}

/// The light of a star ring by ring, out to where it is lost in the noise.
class RadialProfile {
 public:
  RadialProfile(View<const float> pixels, const Rings& rings, float core_radius, float noise) {
    for (float radius = 0; radius < 10 * core_radius + 20; radius += std::max(0.5F, radius / 12)) {
      const std::vector<float> values = rings.values(pixels, radius);
      if (values.size() < 3) continue;
      const float level = median(values);
      const float excess = square(scatter(values, level)) - square(1.3F * noise);
      samples_.push_back({radius, level, std::sqrt(std::max(0.0F, excess))});
      if (radius > 2 * core_radius + 2 && at(0.7F * radius).light - level < 0.3F * noise) break;
    }
    if (samples_.size() < 4) samples_.assign(4, {});
    const auto last = samples_.rbegin();
    const float sky = (last[0].light + last[1].light + last[2].light) / 3;
    const float unevenness = std::min({last[0].scatter, last[1].scatter, last[2].scatter});
    for (Sample& sample : samples_) {
      sample.light -= sky;
      sample.scatter = std::clamp(sample.scatter - unevenness, 0.0F, std::abs(sample.light));
    }
    sky_ = sky;
  }

  struct Sample {
    float radius = 0;
    float light = 0;
    /// How far the star departs from its ring's median, beyond the sky's noise.
    float scatter = 0;
  };

  Sample at(float radius) const {
    const auto after = std::ranges::upper_bound(samples_, radius, {}, &Sample::radius);
    if (after == samples_.begin()) return *after;
    if (after == samples_.end()) return {};
    const Sample& before = after[-1];
    const float share = (radius - before.radius) / (after->radius - before.radius);
    // Between pixels, a steep slope is not known to better than a part of its fall.
    const float fall = std::abs(before.light - after->light) / (after->radius - before.radius);
    return {radius, mix(before.light, after->light, share),
            std::max(before.scatter, after->scatter) + (before.scatter > 0 ? 0.1F * fall : 0)};
  }

  float reach() const { return samples_.back().radius; }
  float sky() const { return sky_; }

  /// Takes the star out of the pixels, and returns its flux. What is left of a pixel then shrinks
  /// by the star's own scatter, so that only a neighbour that stands above it remains.
  float subtract(View<float> pixels, Point centre, Shape shape) const {
    const Shape inverse = shape.inverse();
    const Range rows =
        around(centre.y, std::lround(reach() * std::sqrt(shape.yy))).within({0, pixels.rows()});
    const Range columns =
        around(centre.x, std::lround(reach() * std::sqrt(shape.xx))).within({0, pixels.columns()});
    double flux = 0;
    for (Index y = rows.begin; y < rows.end; ++y) {
      for (Index x = columns.begin; x < columns.end; ++x) {
        const Sample here = at(std::sqrt(
            inverse.form(static_cast<float>(x) - centre.x, static_cast<float>(y) - centre.y)));
        const float rest = pixels(y, x) - here.light - sky_;
        pixels(y, x) -= here.light + std::clamp(rest, -3 * here.scatter, 3 * here.scatter);
        flux += here.light;
      }
    }
    return static_cast<float>(flux);
  }

 private:
  std::vector<Sample> samples_;
  float sky_ = 0;
};

}  // namespace

std::vector<Giant> take_giants(View<float> pixels, const Patch& core, const Seeing& seeing,
                               float noise) {
  std::vector<Giant> giants;
  const bool plausible = core.radius() < largest_core_radius && !core.shore.empty();
  for (const Hub& hub : plausible ? hubs_of(core) : std::vector<Hub>()) {
    // The further out, the rounder the star's outline.
    Shape shape = seeing.star + Shape::round(hub.depth / 2.5F);
    shape = shape * (1 / shape.minor());
    const float top = pixels(hub.deepest.y, hub.deepest.x);
    const float sky = median(Rings(hub.centre(), shape).values(pixels, 2 * hub.depth + 5));
    if (!(top > sky + 3 * noise)) continue;
    const auto centre =
        centre_of_outline(pixels, hub.centre(), shape, mix(sky, top, 0.5F), hub.depth);
    if (!centre) continue;
    const RadialProfile profile(pixels, Rings(*centre, shape), hub.depth, noise);
    Gaussian model{centre->x, centre->y, top - profile.sky(), shape};
    const float flux = profile.subtract(pixels, *centre, shape);
    if (!(flux > 0 && model.amplitude > 0)) continue;
    model.shape = shape * (flux / model.flux());
    giants.push_back({model, hub.depth, profile.reach()});
  }
  core.fill(pixels, blank);
  // The last of the charge that bled from a core lies just beyond it.
  for (const auto [x, y] : core.shore) pixels(y, x) = blank;
  return giants;
}

}  // namespace starling::stars
