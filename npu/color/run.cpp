#include <npu/color.hpp>

namespace starling::npu {
namespace {

constexpr std::size_t most_mappings = 16;

template <class Byte, class Sample>
View<Byte> bytes_of(View<Sample> samples) {
  constexpr Index size = sizeof(Sample);
  return {reinterpret_cast<Byte*>(samples.data()), samples.rows(), samples.columns() * size,
          samples.stride() * size};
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

std::shared_ptr<const Mapping> ColorDesigns::mapping_of(Mapper mapper, FrameShape shape) {
  for (const auto& [known_mapper, known_shape, mapping] : mappings_) {
    if (known_mapper == mapper && known_shape == shape) return mapping;
  }
  auto mapping = std::make_shared<const Mapping>(mapper(chip_, shape));
  if (mappings_.size() == most_mappings) mappings_.erase(mappings_.begin());
  mappings_.emplace_back(mapper, shape, mapping);
  return mapping;
}

Result ColorDesigns::launch(const Mapping& mapping, View<const std::byte> frame,
                            View<std::byte> result, Launch& options) {
  if (options.timing_only) return simulate(mapping, options);
  frame_.resize(narrow<std::size_t>(mapping.graph.arrays[0].bytes));
  result_.resize(frame_.size());
  if (!frame.empty()) copy(frame, View(frame_.data(), frame.rows(), frame.columns()));
  options.inputs[frame_array] = frame_;
  options.outputs[result_array] = result_;
  Result times = simulate(mapping, options);
  if (!frame.empty()) copy({result_.data(), result.rows(), result.columns()}, result);
  return times;
}

template <class Sample>
ColorDesigns::Run ColorDesigns::run(const ColorThreshold<Sample>& operation, Launch options) {
  operation.check();
  const auto& [image, result, channels, rules] = operation;
  auto mapping = mapping_of(map_color_threshold,
                            {image.columns() / channels, image.rows(), channels, sizeof(Sample)});
  for (const Kernel& kernel : mapping->graph.kernels) {
    options.parameters[kernel.name] = threshold_parameters(operation);
  }
  return {mapping,
          launch(*mapping, bytes_of<const std::byte>(image), bytes_of<std::byte>(result), options)};
}

template ColorDesigns::Run ColorDesigns::run(const ColorThreshold<std::uint8_t>&, Launch);
template ColorDesigns::Run ColorDesigns::run(const ColorThreshold<std::uint16_t>&, Launch);
template ColorDesigns::Run ColorDesigns::run(const ColorThreshold<float>&, Launch);

ColorDesigns::Run ColorDesigns::run(const ColorDetect& operation, Launch options) {
  operation.check();
  const auto& [image, result, channels, hues] = operation;
  auto mapping = mapping_of(map_color_detect, {image.columns() / channels, image.rows(), channels});
  // The kernels that take parameters come in the order upper 0, lower 0, upper 1, lower 1.
  std::size_t turn = 0;
  for (const Kernel& kernel : mapping->graph.kernels) {
    if (kernel.parameters.empty()) continue;
    options.parameters[kernel.name] = thresholds_for(hues[turn / 2 % 2])[turn % 2];
    ++turn;
  }
  return {mapping,
          launch(*mapping, bytes_of<const std::byte>(image), bytes_of<std::byte>(result), options)};
}

}  // namespace starling::npu
