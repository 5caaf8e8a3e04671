#include "color/kernels.hpp"

#include <limits>

#include "operations/rates.hpp"

namespace starling::npu {
namespace {

using Byte = std::uint8_t;

template <class Sample>
Sample sample_of(double value) {
  if constexpr (std::integral<Sample>) {
    value = std::clamp<double>(value, 0, std::numeric_limits<Sample>::max());
  }
  return static_cast<Sample>(value);
}

int hue_of(int red, int green, int blue) {
  const int most = std::max({red, green, blue});
  const int chroma = most - std::min({red, green, blue});
  if (chroma == 0) return 0;
  const int origin = most == red ? 0 : most == green ? 170 : 340;
  const int lean = most == red ? green - blue : most == green ? blue - red : red - green;
  return (origin + 85 * lean / chroma + 1) >> 1;
}

}  // namespace

template <class Sample>
void threshold(const Firing& firing, std::span<const double> rules) {
  using enum ThresholdType;
  const std::span<const Sample> from = firing.input<Sample>(0);
  const std::span<Sample> to = firing.output<Sample>(0);
  const std::size_t channels = rules.size() / 3;
  for (std::size_t channel = 0; channel < channels; ++channel) {
    const double number = rules[3 * channel];
    if (!(number >= 0 && number <= static_cast<double>(keep))) {
      throw InputError("the type of a threshold must be from 0 to 5");
    }
    const auto type = static_cast<ThresholdType>(number);
    const auto level = sample_of<Sample>(rules[3 * channel + 1]);
    const auto maximum = sample_of<Sample>(rules[3 * channel + 2]);
    const bool keeps_above = type == to_zero || type == keep;
    const bool keeps_below = type == truncate || type == to_zero_inverse || type == keep;
    const Sample above = type == binary ? maximum : type == truncate ? level : Sample{};
    const Sample below = type == binary_inverse ? maximum : Sample{};
    for (std::size_t at = channel; at < to.size(); at += channels) {
      const Sample x = from[at];
      // Indexing spares a branch that noisy pixels would mispredict.
      const std::array<Sample, 2> outcomes{keeps_below ? x : below, keeps_above ? x : above};
      to[at] = outcomes[x > level];
    }
  }
}

template void threshold<std::uint8_t>(const Firing&, std::span<const double>);
template void threshold<std::uint16_t>(const Firing&, std::span<const double>);
template void threshold<float>(const Firing&, std::span<const double>);

void hue(const Firing& firing) {
  const std::span<Byte> hues = firing.output<Byte>(0);
  const std::size_t channels = firing.inputs[0].size() / hues.size();
  const Byte* pixel = firing.input<Byte>(0).data();
  for (Byte& found : hues) {
    found = static_cast<Byte>(hue_of(pixel[0], pixel[1], pixel[2]));
    pixel += channels;
  }
}

void grey_to_color(const Firing& firing) {
  const std::span<const Byte> greys = firing.input<Byte>(0);
  const std::size_t channels = firing.outputs[0].size() / greys.size();
  Byte* pixel = firing.output<Byte>(0).data();
  for (const Byte grey : greys) {
    pixel[channels - 1] = 255;
    pixel[0] = pixel[1] = pixel[2] = grey;
    pixel += channels;
  }
}

void bitwise_or(const Firing& firing) {
  std::ranges::transform(firing.inputs[0], firing.inputs[1], firing.outputs[0].begin(),
                         std::bit_or{});
}

void bitwise_and(const Firing& firing) {
  std::ranges::transform(firing.inputs[0], firing.inputs[1], firing.outputs[0].begin(),
                         std::bit_and{});
}

const TileKind& vector_kind(const Chip& chip) {
  if (const auto unit = VectorUnit::find(chip)) return *unit->kind;
  throw InputError(chip.name +
                   " has no core for element-wise kernels; give a tile vector_bytes_per_cycle");
}

}  // namespace starling::npu
