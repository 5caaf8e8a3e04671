#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include <starling/view.hpp>

namespace starling::stars {

constexpr float fwhm_per_sigma = 2.35482F;
constexpr float pi = std::numbers::pi_v<float>;

constexpr float infinity = std::numeric_limits<float>::infinity();

constexpr float square(float value) {
  return value * value;
}

constexpr float mix(float first, float second, float share) {
  return first + share * (second - first);
}

/// The nearest whole number to one above -1.5, without the call that `std::lround` costs.
constexpr int nearest(float value) {
  return static_cast<int>(value + 1.5F) - 1;
}

/// The pixels within `reach` of the one nearest to a position.
inline Range around(double position, Index reach) {
  const Index middle = static_cast<Index>(position + 1.5) - 1;
  return {middle - reach, middle + reach + 1};
}

struct Point {
  float x = 0;
  float y = 0;
};

/// Each sixteenth of a turn on the unit circle.
constexpr std::array<Point, 16> compass = [] {
  constexpr std::array<float, 5> cosines{1, 0.92388F, 0.70711F, 0.38268F, 0};
  std::array<Point, 16> points;
  for (std::size_t i = 0; i < 4; ++i) {
    points[i] = {cosines[i], cosines[4 - i]};
    for (std::size_t j = i + 4; j < 16; j += 4) points[j] = {-points[j - 4].y, points[j - 4].x};
  }
  return points;
}();

/// A symmetric 2 × 2 matrix: the covariance of a Gaussian, in square pixels, or a change of it.
struct Shape {
  float xx = 0;
  float xy = 0;
  float yy = 0;

  static Shape round(float sigma) { return {square(sigma), 0, square(sigma)}; }

  Shape operator+(Shape other) const { return {xx + other.xx, xy + other.xy, yy + other.yy}; }
  Shape operator*(float factor) const { return {xx * factor, xy * factor, yy * factor}; }
  Shape operator-(Shape other) const { return *this + other * -1; }

  float determinant() const { return xx * yy - xy * xy; }
  Shape inverse() const { return Shape{yy, -xy, xx} * (1 / determinant()); }
  /// The trace of the product with `other`.
  float dot(Shape other) const { return xx * other.xx + 2 * xy * other.xy + yy * other.yy; }
  /// The quadratic form. For an inverse covariance, it is the squared distance in sigmas.
  float form(float dx, float dy) const { return dot({dx * dx, dx * dy, dy * dy}); }

  /// The larger and the smaller eigenvalue.
  float major() const { return (xx + yy) / 2 + spread(); }
  float minor() const { return (xx + yy) / 2 - spread(); }
  float spread() const { return std::sqrt(square((xx - yy) / 2) + square(xy)); }
  /// The direction of the major axis.
  float angle() const { return std::atan2(2 * xy, xx - yy) / 2; }
  /// The geometric mean of the two axes' sigmas.
  float sigma() const { return std::sqrt(std::sqrt(determinant())); }

  /// The same axes with other eigenvalues.
  Shape with_axes(float larger, float smaller) const {
    const float mean = (larger + smaller) / 2;
    const float scale = spread() > 0 ? (larger - smaller) / 2 / spread() : 0;
    return {mean + scale * (xx - yy) / 2, scale * xy, mean - scale * (xx - yy) / 2};
  }
};

/// The sky about a point: its level there, and its slope.
struct SkyPlane {
  float level = 0;
  float along_x = 0;
  float along_y = 0;

  SkyPlane less(SkyPlane other, float times) const {
    return {level - times * other.level, along_x - times * other.along_x,
            along_y - times * other.along_y};
  }
};

/// The model of one star.
struct Gaussian {
  /// The model is zero beyond this many sigmas along either axis of the image.
  static constexpr float reach = 4;
  static constexpr float most_elongation = 12;

  float x = 0;
  float y = 0;
  float amplitude = 0;
  Shape shape;

  float flux() const { return 2 * pi * amplitude * std::sqrt(shape.determinant()); }
  /// The height of its peak after a matched filter of width `sigma`.
  float filtered_peak(float sigma) const {
    return amplitude * std::sqrt(shape.determinant() / (shape + Shape::round(sigma)).determinant());
  }
};

}  // namespace starling::stars
