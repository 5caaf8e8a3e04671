#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include <starling/block.hpp>

namespace starling {

/// How an image's samples are held in memory, whatever the file stores: bilevel and palette images
/// are `u8`, and signed, scaled or wider ones are `f32`.
enum class SampleType : std::int32_t { u8, u16, f32 };

constexpr Index size_of(SampleType type) {
  return type == SampleType::u8 ? 1 : type == SampleType::u16 ? 2 : 4;
}

/// An image as it is meant to be seen, its orientation tag applied.
struct ImageInfo {
  Index width = 0;
  Index height = 0;
  /// Where in the file it is: the page of a TIFF or the HDU of a FITS file, counted from 0.
  Index place = 0;
  std::int32_t channels = 1;  ///< 1 grey, 2 grey and alpha, 3 RGB, 4 RGB and alpha.
  SampleType type = SampleType::u8;
  /// The `light` value at which the file says or shows that pixels clip.
  double saturation = std::numeric_limits<double>::infinity();
  /// The step between neighbouring stored values, or 0 for floating point.
  double quantum = 0;
  /// Whether the file has 9 to 15 bits a sample, which native samples spread over 16.
  bool is_widened = false;
  /// The white of `f32` samples: 1, unless they stand for a TIFF's integers.
  double float_white = 1;
  /// What every colour of a blank pixel holds among the native samples, if a TIFF declares blanks.
  /// It is NaN for `f32`.
  std::optional<double> blank;

  /// The channels that are not alpha.
  Index colours() const { return channels >= 3 ? 3 : 1; }
  Index row_bytes() const { return width * channels * size_of(type); }
};

/// Whether each colour of the pixel, which alpha is not, equals `blank`.
template <class Sample, class Blank>
bool is_blank(const Sample* pixel, int channels, Blank blank) {
  return pixel[0] == blank && (channels < 3 || (pixel[1] == blank && pixel[2] == blank));
}

/// The forms in which an image can be read.
enum class PixelForm : std::int32_t {
  /// One byte: what OpenCV's `imread(path, 0)` gives.
  grey8,
  /// One float: the brightness at the file's full depth and in its units, and NaN for a blank.
  light,
  /// `channels` interleaved samples of `type`, in RGBA order.
  native,
};

constexpr Index pixel_bytes(const ImageInfo& info, PixelForm form) {
  if (form == PixelForm::native) return info.channels * size_of(info.type);
  return form == PixelForm::grey8 ? 1 : 4;
}

}  // namespace starling
