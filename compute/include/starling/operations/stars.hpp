#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <tuple>

#include <starling/view.hpp>

namespace starling {

/// OpenCV's `adaptiveThreshold` with the mean and `THRESH_BINARY`, bit for bit: 255 where a pixel
/// exceeds the rounded mean of the block around it less `offset`, and 0 elsewhere.
struct MeanThreshold {
  static constexpr std::string_view name = "mean_threshold";
  /// Above this, OpenCV's own rounding of the mean depends on the processor.
  static constexpr int largest_block = 163;

  /// Has `block / 2` more rows and columns than `mask` on every side.
  View<const std::uint8_t> image;
  View<std::uint8_t> mask;
  int block = 3;  ///< Odd, from 3 to `largest_block`.
  int offset = 0;

  void check() const {
    if (block < 3 || block > largest_block || block % 2 == 0 ||
        image.rows() != mask.rows() + block - 1 || image.columns() != mask.columns() + block - 1) {
      throw Error("mean_threshold needs an odd block of 3 to 163, and a halo of half of it");
    }
  }
};

/// A convolution with the same symmetric kernel down the columns and along the rows.
struct MatchedFilter {
  static constexpr std::string_view name = "matched_filter";

  /// Has `taps.size() - 1` more rows and columns than `filtered` on every side.
  View<const float> image;
  View<float> filtered;
  std::span<const float> taps;  ///< From the centre outwards.

  void check() const {
    const Index margin = 2 * (std::ssize(taps) - 1);
    if (taps.empty() || image.rows() != filtered.rows() + margin ||
        image.columns() != filtered.columns() + margin) {
      throw Error("matched_filter needs a halo as wide as its kernel's radius");
    }
  }
};

using StarOperations = std::tuple<MeanThreshold, MatchedFilter>;

}  // namespace starling
