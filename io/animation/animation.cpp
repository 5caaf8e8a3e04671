#include <starling/io/animation.hpp>

#include <fmt/core.h>

#include <cmath>
#include <numeric>
#include <optional>

#include <starling/bytes.hpp>
#include <starling/io/video.hpp>

#include "animation/canvas.hpp"
#include "animation/density.hpp"

namespace starling {
namespace {

constexpr int frames_per_second = 25;
/// Up to this many bodies are told apart: each has a colour, a name and its whole path.
constexpr std::size_t few_bodies = 30;
/// More than this many are drawn as a density.
constexpr std::size_t most_dots = 10'000;

float quantile(std::vector<float> values, double share) {
  const auto place = static_cast<std::ptrdiff_t>(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, values.begin() + place);
  return values[place];
}

/// At most 24 letters of UTF-8.
std::string shortened(std::string name) {
  int letters = 0;
  const auto is_too_far = [&](char byte) { return (byte & 0xc0) != 0x80 && ++letters > 24; };
  name.erase(std::ranges::find_if(name, is_too_far), name.end());
  return name;
}

/// Looks along one axis at a square that holds the whole run, less any bodies that escape.
class Camera {
 public:
  Camera(const Tracks& tracks, const Viewpoint& framing) {
    const std::string& plane = framing.plane;
    const auto reach = [&](int axis, double share) {
      std::vector<float> distances;
      distances.reserve(tracks.points.size());
      for (const auto& point : tracks.points) distances.push_back(std::abs(point[axis]));
      return quantile(std::move(distances), share);
    };
    const std::array bulk{reach(0, 0.9), reach(1, 0.9), reach(2, 0.9)};
    const bool flat_in_y = plane == "auto" && 2 * bulk[1] < bulk[2] && bulk[1] <= bulk[0];
    const bool flat_in_x = plane == "auto" && 2 * bulk[0] < bulk[2];
    if (plane == "xz" || flat_in_y) {
      axes_ = {0, 2};
    } else if (plane == "yz" || flat_in_x) {
      axes_ = {1, 2};
    }
    const float margin = tracks.masses.size() <= few_bodies ? 3 : 1.2F;
    fit(tracks, margin * std::max(bulk.at(axes_[0]), bulk.at(axes_[1])));
    if (framing.width || tracks.followed) centre_ = {};
    if (framing.width)
      zoom_ =
          static_cast<float>(std::clamp(Canvas::side * tracks.unit / *framing.width, 1e-20, 1e20));
  }

  Canvas::Point operator()(const Tracks::Point& point) const {
    constexpr float middle = Canvas::side / 2.0F;
    return {middle + (point[axes_[0]] - centre_[0]) * zoom_,
            middle - (point[axes_[1]] - centre_[1]) * zoom_};
  }

  float pixels_per_unit() const { return zoom_; }
  std::string plane() const { return fmt::format("{}-{} plane", "xyz"[axes_[0]], "xyz"[axes_[1]]); }

 private:
  void fit(const Tracks& tracks, float limit) {
    float widest = 0;
    for (std::size_t direction = 0; direction < 2; ++direction) {
      const auto along = [&](const Tracks::Point& point) {
        return limit > 0 ? std::clamp(point[axes_[direction]], -limit, limit)
                         : point[axes_[direction]];
      };
      const auto [low, high] = std::ranges::minmax(tracks.points, {}, along);
      centre_[direction] = (along(low) + along(high)) / 2;
      const float aside = tracks.followed ? 2 * std::abs(centre_[direction]) : 0;
      widest = std::max(widest, along(high) - along(low) + aside);
    }
    zoom_ = 0.84F * Canvas::side / (widest > 1e-30F ? widest : 1);
  }

  std::array<std::size_t, 2> axes_{0, 1};
  std::array<float, 2> centre_{};
  float zoom_ = 1;
};

/// Draws the frames one after another. The trails stay on a canvas of their own, where they fade.
class Scene {
 public:
  Scene(const Tracks& tracks, const Viewpoint& framing)
      : tracks_(tracks), camera_(tracks, framing), bodies_(tracks.masses.size()) {
    const float crowd = std::pow(static_cast<float>(bodies_), 0.4F);
    const float usual_radius = std::clamp(20 / crowd, 1.0F, 6.0F);
    brightness_ = std::clamp(16 / crowd, 0.5F, 1.0F);
    std::vector<double> masses = tracks.masses;
    std::ranges::sort(masses);
    const double usual_mass = masses[bodies_ / 2];
    for (std::size_t body = 0; body < bodies_; ++body) {
      const double mass = tracks.masses[body];
      const auto size =
          static_cast<float>(mass == usual_mass ? 1 : std::pow(mass / usual_mass, 0.15));
      radii_.push_back(std::clamp(usual_radius * size, 0.6F * usual_radius, 10.0F));
      heads_.push_back(place_of(body, 0));
    }
  }

  /// `moment` counts the samples of the tracks, and never goes back.
  const Canvas& at(double moment) {
    bodies_ > most_dots ? draw_density(moment) : draw_dots(moment);
    caption(moment);
    return frame_;
  }

 private:
  void draw_density(double moment) {
    for (std::size_t body = 0; body < bodies_; ++body) {
      density_.add(place_of(body, moment), static_cast<float>(body) / static_cast<float>(bodies_));
    }
    density_.paint(frame_);
  }

  void draw_dots(double moment) {
    trails_.fade(few() ? 0.975F : 1 - 0.04F / (brightness_ * brightness_ * brightness_),
                 few() ? 0.2F : 0);
    for (; static_cast<double>(passed_) <= moment; ++passed_) {
      move_to(static_cast<double>(passed_));
    }
    move_to(moment);
    frame_ = trails_;
    for (std::size_t body = 0; body < bodies_; ++body) {
      frame_.disc(heads_[body], radii_[body], hue_of(body), brightness_);
    }
    if (few()) write_names();
  }

  /// A name takes the first corner of its body that is free, or is left out. The heaviest choose
  /// first.
  void write_names() {
    constexpr int height = 21;
    std::vector<std::size_t> order(tracks_.names.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater<>(),
                             [&](std::size_t body) { return tracks_.masses[body]; });
    std::vector<std::pair<Canvas::Point, float>> taken;
    for (const std::size_t body : order) {
      const std::string name = shortened(tracks_.names[body]);
      const float width = Canvas::width_of(name, height);
      const float gap = radii_[body] + 4;
      for (const Canvas::Point shift :
           {Canvas::Point{gap, -12}, {gap, 12}, {-gap - width, -12}, {-gap - width, 12}}) {
        const Canvas::Point left{heads_[body].x + shift.x, heads_[body].y + shift.y};
        const auto overlaps = [&](const auto& other) {
          return std::abs(other.first.y - left.y) < height &&
                 left.x < other.first.x + other.second + 4 && other.first.x < left.x + width + 4;
        };
        if (std::ranges::any_of(taken, overlaps) || left.x < 0 || left.x + width > Canvas::side)
          continue;
        frame_.write(name, left, height, hue_of(body));
        taken.emplace_back(left, width);
        break;
      }
    }
  }

  bool few() const { return bodies_ <= few_bodies; }

  /// A crowd is coloured by its place in the list, which shows how shells or galaxies mix.
  int hue_of(std::size_t body) const {
    constexpr std::array<int, Canvas::colours> contrasting{0, 5, 2, 6, 3, 1, 4};
    return few() ? contrasting.at(body % contrasting.size())
                 : static_cast<int>(body * Canvas::colours / bodies_);
  }

  /// The samples on either side of a moment, and how far it is from the first to the second.
  std::tuple<std::size_t, std::size_t, float> around(double moment) const {
    const auto before = static_cast<std::size_t>(moment);
    return {before, std::min(before + 1, tracks_.times.size() - 1),
            static_cast<float>(moment - std::floor(moment))};
  }

  Canvas::Point place_of(std::size_t body, double moment) const {
    const auto [before, after, share] = around(moment);
    const Canvas::Point from = camera_(tracks_.points[before * bodies_ + body]);
    const Canvas::Point to = camera_(tracks_.points[after * bodies_ + body]);
    return {std::lerp(from.x, to.x, share), std::lerp(from.y, to.y, share)};
  }

  void move_to(double moment) {
    for (std::size_t body = 0; body < bodies_; ++body) {
      const Canvas::Point from = std::exchange(heads_[body], place_of(body, moment));
      trails_.line(from, heads_[body], few() ? 2.2F : 1.4F, hue_of(body),
                   few() ? 0.8F : 0.65F * brightness_ * brightness_);
    }
  }

  void caption(double moment) {
    constexpr float edge = 18;
    constexpr float bottom = Canvas::side - 24;
    const auto [before, after, share] = around(moment);
    const double time = std::lerp(tracks_.times[before], tracks_.times[after], double{share});
    // A fixed number of decimals keeps the figure from flickering.
    const double digits = std::ceil(std::log10(std::abs(tracks_.times.back())));
    const std::string clock =
        digits > -4 && digits < 8
            ? fmt::format("{:.{}f}", time, std::max(3 - static_cast<int>(digits), 0))
            : fmt::format("{:.2e}", time);
    frame_.write("t = " + clock, {edge, 26}, 26, Canvas::grey);
    frame_.write(camera_.plane(), {Canvas::side - 110, bottom}, 21, Canvas::grey);

    const double longest = 160 / camera_.pixels_per_unit() * tracks_.unit;
    const double power = std::pow(10, std::floor(std::log10(longest)));
    const double bar = power * (longest >= 5 * power ? 5 : longest >= 2 * power ? 2 : 1);
    const float end = edge + static_cast<float>(bar / tracks_.unit) * camera_.pixels_per_unit();
    frame_.line({edge, bottom}, {end, bottom}, 2, Canvas::grey, 0.8F);
    frame_.write(fmt::format("{:g}", bar), {end + 8, bottom + 2}, 21, Canvas::grey);
  }

  const Tracks& tracks_;
  Camera camera_;
  std::size_t bodies_;
  float brightness_;
  std::vector<float> radii_;
  std::vector<Canvas::Point> heads_;
  std::size_t passed_ = 0;
  Canvas trails_;
  Canvas frame_;
  Density density_;
};

}  // namespace

/// The frames' way into either kind of file.
class Animation::Reel {
 public:
  explicit Reel(OutputFile& file) {
    if (extension_of(file.path()) == ".gif") {
      gif_.emplace(file, Canvas::side, Canvas::side, frames_per_second, palette_);
    } else if (is_video_name(file.path())) {
      video_.emplace(file, ImageInfo{.width = Canvas::side, .height = Canvas::side, .channels = 3},
                     frames_per_second);
    } else {
      throw InputError(fmt::format(
          "cannot write an animation to {}; name it .gif, .mp4, .mov, .mkv or .avi", file.path()));
    }
  }

  void append(const Canvas& frame) {
    frame.develop(picture_.view());
    if (gif_) gif_->append(picture_.view());
    if (!video_) return;
    Grid<std::uint8_t> rgb(Canvas::side, 3 * Canvas::side);
    auto out = rgb.values().begin();
    for (const std::uint8_t place : picture_.values())
      out = std::ranges::copy(palette_[place], out).out;
    video_->append(as_bytes(rgb.view()), frames_++);
  }

  void finish() {
    if (gif_) gif_->finish();
    if (video_) video_->finish();
  }

 private:
  Palette palette_ = Canvas::palette();
  Grid<std::uint8_t> picture_{Canvas::side, Canvas::side};
  std::optional<GifWriter> gif_;
  std::optional<VideoWriter> video_;
  Index frames_ = 0;
};

Animation::Animation(OutputFile& file) : reel_(std::make_unique<Reel>(file)) {
  Canvas::require_lettering();
}

Animation::~Animation() = default;

void Animation::draw(const Tracks& tracks, const Viewpoint& framing,
                     const std::function<void()>& frame_done) {
  std::optional<Tracks> relative;
  if (tracks.followed) {
    const std::size_t bodies = tracks.masses.size();
    for (std::size_t at = 0; Tracks::Point & point : relative.emplace(tracks).points) {
      const Tracks::Point& origin = tracks.points[at++ / bodies * bodies + *tracks.followed];
      for (std::size_t axis = 0; axis < 3; ++axis) point[axis] -= origin[axis];
    }
  }
  Scene scene(relative ? *relative : tracks, framing);
  const Index last_sample = std::ssize(tracks.times) - 1;
  const Index frames = std::min(2 * last_sample + 1, most_frames);
  for (Index frame = 0; frame < frames; ++frame) {
    const auto intervals = static_cast<double>(std::max<Index>(frames - 1, 1));
    reel_->append(scene.at(static_cast<double>(frame * last_sample) / intervals));
    frame_done();
  }
  reel_->finish();
}

}  // namespace starling
