#pragma once

// The two image designs: the scaled colour threshold and colour detection.

#include <starling/operations/filter.hpp>

#include "npu/tile_array.hpp"

namespace starling::npu {

struct FrameShape {
  Index width = 0;
  Index height = 0;
  int channels = 4;
  int sample_bytes = 1;  ///< 1 and 2 are whole numbers, and 4 is floating point.

  Index pixel_bytes() const { return Index{channels} * sample_bytes; }
  Index bytes() const { return width * height * pixel_bytes(); }
};

/// Both designs read a frame from the first array and write one to the second. The rows lie end to
/// end, and the arrays are padded to whole blocks.
constexpr ArrayId frame_array{0};
constexpr ArrayId result_array{1};

/// A memory tile splits the frame into four stripes and concatenates the results. Without one,
/// each stripe has its own transfers. Kernel `stripe N` takes `threshold_parameters`.
Mapping map_color_threshold(const Chip& chip, FrameShape shape);
/// Eight kernels on four cores of a column, or on a device without streams all on each core.
Mapping map_color_detect(const Chip& chip, FrameShape shape);

/// For each of four channels, the type, the threshold and the maximum.
template <class Sample>
std::vector<double> threshold_parameters(const ColorThreshold<Sample>& operation) {
  std::vector<double> parameters;
  for (const auto& [type, threshold, maximum] : operation.rules) {
    parameters.insert(parameters.end(), {static_cast<double>(type), static_cast<double>(threshold),
                                         static_cast<double>(maximum)});
  }
  return parameters;
}

/// Runs the operations at any size on any device that has element-wise cores. It maps a design once
/// for each shape, and passes thresholds and hues as run-time parameters.
class ColorDesigns {
 public:
  explicit ColorDesigns(TileArray& array) : array_(array) {}

  template <class Sample>
  void run(const ColorThreshold<Sample>& operation);
  void run(const ColorDetect& operation);

 private:
  void run(const std::shared_ptr<const Mapping>& mapping, Launch& launch,
           View<const std::byte> frame, View<std::byte> result);

  TileArray& array_;
  Bytes frame_;
  Bytes result_;
};

}  // namespace starling::npu
