#pragma once

#include <starling/io/image_info.hpp>

// The SIMD passes over a row of pixels. Samples are aligned to their own size.

namespace starling {

/// OpenCV's weights of red, green and blue for a TIFF or a CMYK JPEG, which sum to 2^14.
constexpr int red_weight = 4899;
constexpr int green_weight = 9617;
constexpr int blue_weight = 1868;

constexpr std::uint8_t grey_of(int red, int green, int blue) {
  return static_cast<std::uint8_t>(
      (red_weight * red + green_weight * green + blue_weight * blue + 8192) >> 14);
}

void rgb8_to_grey8(const std::uint8_t* rgb, int pixels, std::uint8_t* grey);

/// The brightness of pixels of 1 to 4 channels, whatever their alpha. An infinity becomes NaN.
void to_light(const std::byte* native, int pixels, int channels, SampleType type, float* light);

/// Reverses the bytes of `count` values of 2, 4 or 8 bytes. `from` need not be aligned.
void swap_bytes(const std::byte* from, int count, int size, std::byte* to);

/// Undoes TIFF's horizontal predictor in place, for samples of 1, 2, 4 or 8 bytes.
void sum_differences(std::byte* row, int pixels, int samples, int size);

}  // namespace starling
