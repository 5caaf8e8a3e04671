#include <npu/color.hpp>

#include <fmt/core.h>

#include <starling/bytes.hpp>

namespace starling::npu {
namespace {

std::string key_of(std::string_view design, FrameShape shape) {
  return fmt::format("{} {} {} {} {}", design, shape.width, shape.height, shape.channels,
                     shape.sample_bytes);
}

std::vector<double> rule(ThresholdType type, int threshold) {
  return {static_cast<double>(type), static_cast<double>(threshold), 255};
}

/// Two thresholds in a row that leave 255 for the hues of the range and 0 for the others.
std::array<std::vector<double>, 2> thresholds_for(HueRange range) {
  using enum ThresholdType;
  const auto [low, high] = range;
  if (low > high) return {rule(to_zero_inverse, low - 1), rule(binary_inverse, high)};
  if (low == 0) return {rule(binary_inverse, high), rule(binary, 0)};
  return {rule(to_zero_inverse, high), rule(binary, low - 1)};
}

}  // namespace

void ColorDesigns::run(const std::shared_ptr<const Mapping>& mapping, Launch& launch,
                       View<const std::byte> frame, View<std::byte> result) {
  if (launch.timing_only) return array_.run(mapping, launch);
  frame_.resize(narrow<std::size_t>(mapping->graph.arrays[0].bytes));
  result_.resize(frame_.size());
  copy(frame, View(frame_.data(), frame.rows(), frame.columns()));
  launch.inputs[frame_array] = frame_;
  launch.outputs[result_array] = result_;
  array_.run(mapping, launch);
  copy({result_.data(), result.rows(), result.columns()}, result);
}

template <class Sample>
void ColorDesigns::run(const ColorThreshold<Sample>& operation) {
  const auto& [image, result, channels, rules] = operation;
  if (image.empty()) return;
  const FrameShape shape{image.columns() / channels, image.rows(), channels, sizeof(Sample)};
  const auto mapping = array_.mapped(key_of(ColorThreshold<Sample>::name, shape),
                                     [&] { return map_color_threshold(array_.chip(), shape); });
  Launch launch = array_.launch();
  for (const Kernel& kernel : mapping->graph.kernels) {
    launch.parameters[kernel.name] = threshold_parameters(operation);
  }
  run(mapping, launch, as_bytes(image), as_bytes(result));
}

template void ColorDesigns::run(const ColorThreshold<std::uint8_t>&);
template void ColorDesigns::run(const ColorThreshold<std::uint16_t>&);
template void ColorDesigns::run(const ColorThreshold<float>&);

void ColorDesigns::run(const ColorDetect& operation) {
  const auto& [image, result, channels, hues] = operation;
  if (image.empty()) return;
  const FrameShape shape{image.columns() / channels, image.rows(), channels};
  const auto mapping = array_.mapped(key_of(ColorDetect::name, shape),
                                     [&] { return map_color_detect(array_.chip(), shape); });
  Launch launch = array_.launch();
  // The kernels that take parameters come in the order upper 0, lower 0, upper 1, lower 1.
  std::size_t turn = 0;
  for (const Kernel& kernel : mapping->graph.kernels) {
    if (kernel.parameters.empty()) continue;
    launch.parameters[kernel.name] = thresholds_for(hues[turn / 2 % 2])[turn % 2];
    ++turn;
  }
  run(mapping, launch, as_bytes(image), as_bytes(result));
}

}  // namespace starling::npu
