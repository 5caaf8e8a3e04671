#pragma once

#include <cmath>
#include <limits>

#include <starling/operations/filter.hpp>

namespace starling::naive {

template <class Sample>
Sample to_sample(double value) {
  if constexpr (std::integral<Sample>) {
    value = std::clamp<double>(std::nearbyint(value), 0, std::numeric_limits<Sample>::max());
  }
  return static_cast<Sample>(value);
}

template <class Sample>
double grey_of(const Sample* pixel, int channels) {
  if (channels < 3) return pixel[0];
  if constexpr (std::integral<Sample>) {
    return std::floor((9798.0 * pixel[0] + 19235.0 * pixel[1] + 3735.0 * pixel[2]) / 32768 + 0.5);
  }
  return 0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2];
}

template <class Sample>
Sample thresholded(Sample x, const typename ColorThreshold<Sample>::Rule& rule) {
  const bool above = x > rule.threshold;
  constexpr Sample zero = 0;
  switch (rule.type) {
    case ThresholdType::binary:
      return above ? rule.maximum : zero;
    case ThresholdType::binary_inverse:
      return above ? zero : rule.maximum;
    case ThresholdType::truncate:
      return above ? rule.threshold : x;
    case ThresholdType::to_zero:
      return above ? x : zero;
    case ThresholdType::to_zero_inverse:
      return above ? zero : x;
    case ThresholdType::keep:
      break;
  }
  return x;
}

inline int hue_of(int r, int g, int b) {
  const int most = std::max({r, g, b});
  const int chroma = most - std::min({r, g, b});
  if (chroma == 0) return 0;
  const int origin = most == r ? 0 : most == g ? 170 : 340;
  const int lean = most == r ? g - b : most == g ? b - r : r - g;
  return ((origin + 85 * lean / chroma + 1) >> 1) & 255;
}

inline bool holds(HueRange range, int hue) {
  return range.low <= range.high ? range.low <= hue && hue <= range.high
                                 : range.low <= hue || hue <= range.high;
}

template <class Sample>
void run(const Convolution<Sample>& operation) {
  const auto& [image, filtered, channels, kernel, divisor] = operation;
  for (Index y = 0; y < filtered.rows(); ++y) {
    for (Index x = 0; x < filtered.columns(); ++x) {
      double sum = 0;
      for (Index row = 0; row < kernel.rows(); ++row) {
        for (Index column = 0; column < kernel.columns(); ++column) {
          const double weight = kernel(row, column);
          if (weight != 0) sum += weight * image(y + row, x + column * channels);
        }
      }
      filtered(y, x) = to_sample<Sample>(static_cast<float>(sum) * (1 / divisor));
    }
  }
}

template <class Sample>
void run(const Sobel<Sample>& operation) {
  for (Index y = 0; y < operation.edges.rows(); ++y) {
    for (Index x = 0; x < operation.edges.columns(); ++x) {
      const auto at = [&](Index row, Index column) {
        return grey_of(&operation.image(y + row, (x + column) * operation.channels),
                       operation.channels);
      };
      const double gx = at(0, 2) + 2 * at(1, 2) + at(2, 2) - at(0, 0) - 2 * at(1, 0) - at(2, 0);
      const double gy = at(2, 0) + 2 * at(2, 1) + at(2, 2) - at(0, 0) - 2 * at(0, 1) - at(0, 2);
      operation.edges(y, x) = to_sample<Sample>(std::abs(gx) + std::abs(gy));
    }
  }
}

template <class Sample>
void run(const ColorThreshold<Sample>& operation) {
  const auto& [image, result, channels, rules] = operation;
  for (Index y = 0; y < image.rows(); ++y) {
    for (Index x = 0; x < image.columns(); ++x) {
      result(y, x) = thresholded(image(y, x), rules.at(narrow<std::size_t>(x % channels)));
    }
  }
}

inline void run(const ColorDetect& operation) {
  const auto& [image, result, channels, hues] = operation;
  copy(image, result);
  for (Index y = 0; y < image.rows(); ++y) {
    for (Index x = 0; x < image.columns(); x += channels) {
      const int hue = hue_of(image(y, x), image(y, x + 1), image(y, x + 2));
      if (!holds(hues[0], hue) && !holds(hues[1], hue)) std::fill_n(&result(y, x), 3, 0);
    }
  }
}

}  // namespace starling::naive
