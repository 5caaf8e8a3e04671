#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>

#include <starling/view.hpp>

namespace starling {

// In these operations a row holds pixels of `channels` interleaved samples: grey, grey and alpha,
// RGB, or RGB and alpha. A sample is `uint8_t`, `uint16_t` or `float`. Input and output must not
// overlap.

/// OpenCV's `filter2D` on every channel: the kernel is laid over the image as written, not flipped.
/// The sum is multiplied by `1 / divisor` in single precision. Whole-number samples are then
/// rounded, ties to even, and clipped. With whole weights the sum is exact as long as their
/// magnitudes times the largest sample stay below 2^24. The CPU keeps whole-number samples within a
/// level of the exact result for any kernel.
template <class Sample>
struct Convolution {
  static constexpr std::string_view name = "convolution";

  /// Has half the kernel's rows and columns more pixels than `filtered` on each side.
  View<const Sample> image;
  View<Sample> filtered;
  int channels = 1;
  View<const float> kernel;  ///< Odd in both directions. A zero weight ignores even a NaN.
  float divisor = 1;

  void check() const {
    if (channels < 1 || channels > 4 || filtered.columns() % channels != 0 ||
        kernel.rows() % 2 != 1 || kernel.columns() % 2 != 1 || divisor == 0 ||
        image.rows() != filtered.rows() + kernel.rows() - 1 ||
        image.columns() != filtered.columns() + (kernel.columns() - 1) * channels) {
      throw Error("convolution needs an odd kernel, a halo of half of it, and a divisor");
    }
  }
};

/// |gx| + |gy| of the 3 × 3 Sobel kernels, clipped to the range of a whole-number sample. Colour is
/// first turned grey as OpenCV's `cvtColor` does it, and alpha is ignored.
template <class Sample>
struct Sobel {
  static constexpr std::string_view name = "sobel";

  View<const Sample> image;  ///< Has one more pixel than `edges` on every side.
  View<Sample> edges;        ///< One channel.
  int channels = 1;

  void check() const {
    if (channels < 1 || channels > 4 || image.rows() != edges.rows() + 2 ||
        image.columns() != (edges.columns() + 2) * channels) {
      throw Error("sobel needs a halo of one pixel");
    }
  }
};

/// What a sample x becomes above its threshold t, and otherwise.
enum class ThresholdType : std::int32_t {
  binary,           ///< The maximum; 0.
  binary_inverse,   ///< 0; the maximum.
  truncate,         ///< t; x.
  to_zero,          ///< x; 0.
  to_zero_inverse,  ///< 0; x.
  keep,             ///< x; x.
};

/// OpenCV's `threshold`, with a rule for each channel.
template <class Sample>
struct ColorThreshold {
  static constexpr std::string_view name = "color_threshold";

  struct Rule {
    ThresholdType type = ThresholdType::keep;
    Sample threshold = 0;
    Sample maximum = 0;
  };

  View<const Sample> image;
  View<Sample> result;
  int channels = 3;
  std::array<Rule, 4> rules;

  void check() const {
    if (channels < 1 || channels > 4 || image.columns() % channels != 0 ||
        image.rows() != result.rows() || image.columns() != result.columns()) {
      throw Error("color_threshold needs an image and a result of one shape");
    }
  }
};

/// Hues from `low` to `high`, both included. If `low` is the greater, they run through 255 and 0.
struct HueRange {
  std::uint8_t low = 0;
  std::uint8_t high = 255;
};

/// Turns black every pixel whose hue is in neither range, and keeps its alpha.
///
/// With M the greatest of r, g and b, and d = M less the least, the hue is 0 if d is 0. Otherwise
/// (o, n) is (0, g - b) if M is r, else (170, b - r) if M is g, else (340, r - g), and the hue is
/// `((o + 85 * n / d + 1) >> 1) & 255` in the arithmetic of `int`.
struct ColorDetect {
  static constexpr std::string_view name = "color_detect";

  View<const std::uint8_t> image;
  View<std::uint8_t> result;
  int channels = 3;  ///< 3 or 4.
  std::array<HueRange, 2> hues;

  void check() const {
    if (channels < 3 || channels > 4 || image.columns() % channels != 0 ||
        image.rows() != result.rows() || image.columns() != result.columns()) {
      throw Error("color_detect needs a colour image and a result of one shape");
    }
  }
};

using FilterOperations =
    std::tuple<Convolution<std::uint8_t>, Convolution<std::uint16_t>, Convolution<float>,
               Sobel<std::uint8_t>, Sobel<std::uint16_t>, Sobel<float>,
               ColorThreshold<std::uint8_t>, ColorThreshold<std::uint16_t>, ColorThreshold<float>,
               ColorDetect>;

}  // namespace starling
