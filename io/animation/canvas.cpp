#include "animation/canvas.hpp"

#include <cmath>

#include "io/lettering.hpp"
#include "io/module.hpp"

namespace starling {
namespace {

using Colour = std::array<float, 3>;

constexpr int levels = 32;
constexpr float full_colour = 0.8F;  // brighter light turns white
constexpr Colour night{8, 10, 22};
constexpr Colour white{255, 255, 255};
constexpr std::array<Colour, Canvas::colours + 1> hues{{{255, 214, 90},
                                                        {255, 150, 70},
                                                        {255, 105, 130},
                                                        {205, 130, 255},
                                                        {110, 150, 255},
                                                        {70, 205, 255},
                                                        {100, 235, 180},
                                                        {205, 210, 225}}};

auto& draw_letters() {
  static auto* const draw =
      STARLING_FROM_MODULE("plot", starling_draw_letters, "draw an animation");
  return *draw;
}

Grid<std::uint8_t> letters_of(const std::string& text, int height) {
  Grid<std::uint8_t> letters(height, round_up(height * (std::ssize(text) + 1), 4), 0);
  draw_letters()(text.c_str(), letters.view());
  return letters;
}

float length_of(float x, float y) {
  return std::sqrt(x * x + y * y);
}

/// The share of a pixel that a shape covers, from how far inside its edge the pixel's centre is.
float coverage(float depth) {
  return std::clamp(depth + 0.5F, 0.0F, 1.0F);
}

}  // namespace

Palette Canvas::palette() {
  Palette palette{};
  for (std::size_t place = 0; place < palette.size(); ++place) {
    const float brightness = static_cast<float>(place % levels) / (levels - 1);
    for (std::size_t channel = 0; channel < 3; ++channel) {
      const float hue = hues.at(place / levels)[channel];
      const float value = brightness < full_colour
                              ? std::lerp(night[channel], hue, brightness / full_colour)
                              : std::lerp(hue, white[channel], 3 * (brightness - full_colour));
      palette[place][channel] = static_cast<std::uint8_t>(std::lround(value));
    }
  }
  return palette;
}

void Canvas::require_lettering() {
  draw_letters();
}

template <class Paint>
void Canvas::within(Point corner, Point opposite, float margin, Paint paint) {
  const auto span_of = [&](float a, float b) {
    const auto clipped = [](float at) {
      return static_cast<int>(std::fmin(std::fmax(at, 0), side));
    };
    return std::pair(clipped(std::min(a, b) - margin), clipped(std::max(a, b) + margin + 1));
  };
  const auto [left, right] = span_of(corner.x, opposite.x);
  const auto [top, bottom] = span_of(corner.y, opposite.y);
  for (int y = top; y < bottom; ++y) {
    for (int x = left; x < right; ++x) {
      paint(pixels_[y * side + x], static_cast<float>(x), static_cast<float>(y));
    }
  }
}

void Canvas::fade(float factor, float floor) {
  constexpr float invisible = 0.25F / levels;
  for (Pixel& pixel : pixels_) {
    const float faded = std::max(pixel.brightness * factor, std::min(pixel.brightness, floor));
    pixel.brightness = faded < invisible ? 0 : faded;
  }
}

void Canvas::line(Point from, Point to, float width, int hue, float brightness) {
  const Point along{to.x - from.x, to.y - from.y};
  const float length = length_of(along.x, along.y);
  if (!(length < 4 * side)) return;  // a body flung out of sight
  // Short pieces keep the boxes around a slanting line small.
  const int pieces = 1 + static_cast<int>(length / 8);
  const auto point_at = [&](float share) {
    return Point{from.x + share * along.x, from.y + share * along.y};
  };
  const auto end_of = [&](int piece) {
    return point_at(static_cast<float>(piece) / static_cast<float>(pieces));
  };
  const auto paint = [&](Pixel& pixel, float x, float y) {
    const float share =
        ((x - from.x) * along.x + (y - from.y) * along.y) / (length * length + 1e-9F);
    const Point nearest = point_at(std::clamp(share, 0.0F, 1.0F));
    const float light = brightness * coverage(width / 2 - length_of(x - nearest.x, y - nearest.y));
    if (light > pixel.brightness) pixel = {light, static_cast<std::uint8_t>(hue)};
  };
  for (int piece = 0; piece < pieces; ++piece) {
    within(end_of(piece), end_of(piece + 1), width / 2 + 0.5F, paint);
  }
}

void Canvas::disc(Point centre, float radius, int hue, float brightness) {
  const float reach = 2.5F * radius;
  within(centre, centre, reach, [&](Pixel& pixel, float x, float y) {
    const float distance = length_of(x - centre.x, y - centre.y);
    const float glow = std::max(1 - distance / reach, 0.0F);
    const float light = brightness * std::max(coverage(radius - distance), glow * glow);
    if (2 * light > pixel.brightness) pixel.hue = static_cast<std::uint8_t>(hue);
    pixel.brightness += light * (1 - pixel.brightness);
  });
}

float Canvas::width_of(const std::string& text, int height) {
  const Grid<std::uint8_t> letters = letters_of(text, height);
  Index width = 0;
  for (Index y = 0; y < height; ++y) {
    for (Index x = width; x < letters.columns(); ++x) width = letters(y, x) > 0 ? x + 1 : width;
  }
  return static_cast<float>(width);
}

void Canvas::write(const std::string& text, Point left, int height, int hue) {
  const Grid<std::uint8_t> letters = letters_of(text, height);
  const Point corner{std::round(left.x), std::round(left.y - static_cast<float>(height) / 2)};
  const Point opposite{corner.x + static_cast<float>(letters.columns() - 1),
                       corner.y + static_cast<float>(height - 1)};
  within(corner, opposite, 0, [&](Pixel& pixel, float x, float y) {
    const float ink = letters(static_cast<Index>(y - corner.y), static_cast<Index>(x - corner.x));
    const float light = full_colour * ink / 255;
    if (light > pixel.brightness) pixel = {light, static_cast<std::uint8_t>(hue)};
  });
}

void Canvas::develop(View<std::uint8_t> picture) const {
  for (int y = 0; y < side; ++y) {
    for (int x = 0; x < side; ++x) {
      const Pixel& pixel = pixels_[y * side + x];
      const int level = std::min(static_cast<int>(pixel.brightness * levels), levels - 1);
      picture(y, x) = static_cast<std::uint8_t>(level == 0 ? 0 : pixel.hue * levels + level);
    }
  }
}

}  // namespace starling
