// The operations on a pixel's neighbourhood. A window comes with its halo, so cores share nothing.
#include <cmath>
#include <limits>

#include "operations/designs.hpp"
#include "operations/rates.hpp"
#include "operations/windows.hpp"

namespace starling::npu {
namespace {

/// If the smallest window takes more of a core than this, windows would be nearly all halo.
constexpr double largest_share = 0.5;

Windowed windowed(const MeanThreshold& operation) {
  const auto body = [](const Window& window) {
    core_arithmetic().run(MeanThreshold{
        window.input<std::uint8_t>(0), window.output<std::uint8_t>(0),
        static_cast<int>(window.parameters[0]), static_cast<int>(window.parameters[1])});
  };
  return {.name = "mean threshold",
          .rows = operation.mask.rows(),
          .columns = operation.mask.columns(),
          .inputs = {operation.image},
          .outputs = {operation.mask},
          .parameters = {static_cast<float>(operation.block),
                         static_cast<float>(std::clamp(operation.offset, -256, 256))},
          .integer_operations = 12,  // two running sums and a comparison, in 32 bits
          .body = body};
}

template <class Sample>
std::vector<float> parameters_of(const Convolution<Sample>& operation, View<const float> kernel) {
  std::vector<float> parameters{static_cast<float>(operation.channels), operation.divisor,
                                static_cast<float>(kernel.rows())};
  for (Index row = 0; row < kernel.rows(); ++row) {
    parameters.insert(parameters.end(), kernel.row(row).begin(), kernel.row(row).end());
  }
  return parameters;
}

/// The reverse of `parameters_of`, without the output.
template <class Sample>
Convolution<Sample> convolution_in(const Window& window) {
  const auto rows = static_cast<Index>(window.parameters[2]);
  return {.image = window.input<Sample>(0),
          .channels = static_cast<int>(window.parameters[0]),
          .kernel = {&window.parameters[3], rows, (std::ssize(window.parameters) - 3) / rows},
          .divisor = window.parameters[1]};
}

/// All but the planes and the body, for a kernel or a piece of it.
template <class Sample>
Windowed weighted_sum(const Convolution<Sample>& operation, View<const float> kernel) {
  Windowed sum{.name = "convolution",
               .rows = operation.filtered.rows(),
               .columns = operation.filtered.columns() / operation.channels,
               .parameters = parameters_of(operation, kernel)};
  const auto weights = std::span(sum.parameters).subspan(3);
  const auto is_short = [](float weight) {
    return weight == std::trunc(weight) && std::abs(weight) < 32768;
  };
  const bool whole = sizeof(Sample) == 1 && std::ranges::all_of(weights, is_short);
  const auto taps = std::ssize(weights) - std::ranges::count(weights, 0.F);
  (whole ? sum.integer_operations : sum.float_operations) =
      static_cast<double>((taps + 1) * operation.channels);
  return sum;
}

template <class Sample>
void add_piece(const Window& window) {
  const auto [image, unused, channels, kernel, divisor] = convolution_in<Sample>(window);
  const View<float> sums = window.output<float>(0);
  copy(window.input<float>(1), sums);
  for (Index y = 0; y < sums.rows(); ++y) {
    const std::span<float> line = sums.row(y);
    for (Index row = 0; row < kernel.rows(); ++row) {
      for (Index column = 0; column < kernel.columns(); ++column) {
        const float weight = kernel(row, column);
        if (weight == 0) continue;
        const Sample* samples = &image(y + row, column * channels);
        for (float& sum : line) sum += weight * static_cast<float>(*samples++);
      }
    }
  }
}

template <class Sample>
void divide(const Window& window) {
  const View<const float> sums = window.input<float>(0);
  const View<Sample> filtered = window.output<Sample>(0);
  for (Index y = 0; y < sums.rows(); ++y) {
    for (Index x = 0; x < sums.columns(); ++x) {
      float value = sums(y, x) * (1 / window.parameters[0]);
      if constexpr (std::integral<Sample>) {
        value = std::clamp<float>(std::nearbyint(value), 0, std::numeric_limits<Sample>::max());
      }
      filtered(y, x) = static_cast<Sample>(value);
    }
  }
}

/// A kernel too large for a core is applied in square pieces, a launch each, whose size depends on
/// the device alone. The sums wait in main memory.
template <class Sample>
void convolve_in_pieces(TileArray& array, const Convolution<Sample>& operation) {
  const auto& [image, filtered, channels, kernel, divisor] = operation;
  Grid<float> sums(filtered.rows(), filtered.columns(), 0);
  const Index bytes_a_weight = channels * Index{sizeof(Sample)} + Index{sizeof(float)};
  const Index room = VectorUnit::find(array.chip()).value().room;
  const Index side = std::max<Index>(std::lround(std::sqrt(room / 6 / bytes_a_weight)), 1);
  for (Index top = 0; top < kernel.rows(); top += side) {
    for (Index left = 0; left < kernel.columns(); left += side) {
      const Range rows = Range{top, top + side}.within({0, kernel.rows()});
      const Range columns = Range{left, left + side}.within({0, kernel.columns()});
      Windowed piece = weighted_sum(operation, kernel.part(rows, columns));
      const Plane seen(image.part({top, rows.end - 1 + sums.rows()},
                                  {left * channels, (columns.end - 1) * channels + sums.columns()}),
                       channels);
      piece.outputs = {{sums.view(), channels}};
      piece.inputs = {seen, piece.outputs[0]};
      piece.body = add_piece<Sample>;
      run_windowed(array, piece);
    }
  }
  run_windowed(array, {.name = "divide",
                       .rows = sums.rows(),
                       .columns = sums.columns(),
                       .inputs = {sums.view()},
                       .outputs = {filtered},
                       .parameters = {divisor},
                       .float_operations = 2,
                       .body = divide<Sample>});
}

}  // namespace

bool fits(const Chip& chip, const MeanThreshold& operation) {
  return least_share(chip, windowed(operation)) <= 1;
}

void run_on(TileArray& array, const MeanThreshold& operation) {
  run_windowed(array, windowed(operation));
}

void run_on(TileArray& array, const MatchedFilter& operation) {
  const auto& [image, filtered, taps] = operation;
  const auto body = [](const Window& window) {
    core_arithmetic().run(
        MatchedFilter{window.input<float>(0), window.output<float>(0), window.parameters});
  };
  const Windowed whole{.name = "matched filter",
                       .rows = filtered.rows(),
                       .columns = filtered.columns(),
                       .inputs = {image},
                       .outputs = {filtered},
                       .parameters = {taps.begin(), taps.end()},
                       .float_operations = 4 * static_cast<double>(taps.size()),
                       .body = body};
  if (least_share(array.chip(), whole) <= largest_share) return run_windowed(array, whole);

  std::vector<float> line(taps.rbegin(), taps.rend());
  line.insert(line.end(), taps.begin() + 1, taps.end());
  Grid<float> down(filtered.rows(), image.columns());
  run_on(array, Convolution<float>{image, down.view(), 1, {line.data(), std::ssize(line), 1}});
  run_on(array, Convolution<float>{down.view(), filtered, 1, {line.data(), 1, std::ssize(line)}});
}

template <class Sample>
void run_on(TileArray& array, const Convolution<Sample>& operation) {
  Windowed whole = weighted_sum(operation, operation.kernel);
  whole.inputs = {{operation.image, operation.channels}};
  whole.outputs = {{operation.filtered, operation.channels}};
  whole.body = [](const Window& window) {
    Convolution<Sample> part = convolution_in<Sample>(window);
    part.filtered = window.output<Sample>(0);
    core_arithmetic().run(part);
  };
  if (least_share(array.chip(), whole) <= largest_share) return run_windowed(array, whole);
  convolve_in_pieces(array, operation);
}

template <class Sample>
void run_on(TileArray& array, const Sobel<Sample>& operation) {
  const auto body = [](const Window& window) {
    core_arithmetic().run(Sobel<Sample>{window.input<Sample>(0), window.output<Sample>(0),
                                        static_cast<int>(window.parameters[0])});
  };
  const double operations = operation.channels < 3 ? 11 : 15;
  run_windowed(array,
               {.name = "sobel",
                .rows = operation.edges.rows(),
                .columns = operation.edges.columns(),
                .inputs = {{operation.image, operation.channels}},
                .outputs = {operation.edges},
                .parameters = {static_cast<float>(operation.channels)},
                .float_operations = std::integral<Sample> ? 0 : operations,
                .integer_operations = std::integral<Sample> ? operations * sizeof(Sample) : 0,
                .body = body});
}

template void run_on(TileArray&, const Convolution<std::uint8_t>&);
template void run_on(TileArray&, const Convolution<std::uint16_t>&);
template void run_on(TileArray&, const Convolution<float>&);
template void run_on(TileArray&, const Sobel<std::uint8_t>&);
template void run_on(TileArray&, const Sobel<std::uint16_t>&);
template void run_on(TileArray&, const Sobel<float>&);

}  // namespace starling::npu
