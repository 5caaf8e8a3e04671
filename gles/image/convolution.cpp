// Convolutions a channel at a time, with a sample to a texel: whole samples in fixed point, and
// floats in float32. That also serves the rare kernel for which 32 bits of fixed point are too few.
#include <optional>

#include "image/filters.hpp"
#include "image/tabled_sum.hpp"
#include "image/tiles.hpp"
#include "image/weighted_sum.hpp"

namespace starling::gles::image {
namespace {

/// One pass of taps, or one down the columns and then one along the rows.
struct Passes {
  using Texel = float;

  std::vector<Tap> first;
  std::vector<Tap> second;

  void apply(Context& context, View<const float> pixels, View<float> sums) const {
    if (first.empty()) return;
    const Texture image = context.upload(as_bytes(pixels));
    if (second.empty()) {
      weighted_sum(context, image, first, sums.rows(), sums.columns(), 1, sums);
    } else {
      const Texture columns = weighted_sum(context, image, first, sums.rows(), pixels.columns());
      weighted_sum(context, columns, second, sums.rows(), sums.columns(), 1, sums);
    }
  }

  static float value_of(float texel) { return texel; }
};

/// The same in fixed point.
struct TabledPasses {
  using Texel = std::uint32_t;

  TabledSum first;
  std::optional<TabledSum> second;

  const FixedPoint& output() const { return second ? second->output() : first.output(); }
  Index instructions() const {
    return first.instructions() + (second ? second->instructions() : 0);
  }

  void apply(Context& context, View<const Texel> pixels, View<Texel> sums) const {
    const Texture image = context.upload(as_bytes(pixels));
    if (second) {
      const Texture columns = first.apply(context, image, sums.rows(), pixels.columns());
      second->apply(context, columns, sums.rows(), sums.columns(), sums);
    } else {
      first.apply(context, image, sums.rows(), sums.columns(), sums);
    }
  }

  float value_of(Texel texel) const { return static_cast<float>(output().value_of(texel)); }
};

template <class Sample>
constexpr double largest_sample = std::integral<Sample> ? std::numeric_limits<Sample>::max()
                                                        : std::numeric_limits<double>::infinity();

/// The cheapest passes whose worst error is like that of the CPU's float32, if there are any. Whole
/// weights whose sums the CPU has exactly get exact ones here too.
template <std::integral Sample>
std::optional<TabledPasses> tabled(const ConvolutionPlan& plan, float divisor) {
  constexpr double levels_off = sizeof(Sample) == 1 ? 0.001 : 0.01;
  const auto is_finite = [](const Tap& tap) { return std::isfinite(tap.weight); };
  if (plan.first.empty() || !std::ranges::all_of(plan.first, is_finite)) return std::nullopt;
  for (int bytes = plan.second.empty() ? 4 : int{sizeof(Sample)} + 2; bytes <= 4; ++bytes) {
    TabledPasses passes{{plan.first, {.most = largest_sample<Sample>}, bytes}, std::nullopt};
    if (!plan.second.empty()) passes.second.emplace(plan.second, passes.first.output(), 4);
    if (passes.output().error <= levels_off * std::abs(divisor)) return passes;
  }
  return std::nullopt;
}

template <class Sample, class Method>
void convolve_channels(Context& context, const Convolution<Sample>& operation,
                       const Method& passes) {
  const auto& [image, filtered, channels, kernel, divisor] = operation;
  const Index halo_rows = kernel.rows() - 1;
  const Index halo_columns = kernel.columns() - 1;
  Grid<typename Method::Texel> plane;
  for (const auto& [rows, columns] :
       tiles_of(filtered.rows(), filtered.columns() / channels, context.side() - halo_rows,
                context.side() - halo_columns)) {
    plane.reshape(rows.size() + halo_rows, columns.size() + halo_columns);
    Grid<typename Method::Texel> sums(rows.size(), columns.size(), 0);
    for (int channel = 0; channel < channels; ++channel) {
      const Index first = columns.begin * channels + channel;
      for (Index y = 0; y < plane.rows(); ++y) {
        for (Index x = 0; x < plane.columns(); ++x)
          plane(y, x) = image(rows.begin + y, first + x * channels);
      }
      passes.apply(context, plane.view(), sums.view());
      for (Index y = 0; y < sums.rows(); ++y) {
        for (Index x = 0; x < sums.columns(); ++x) {
          filtered(rows.begin + y, first + x * channels) =
              sample_of<Sample>(passes.value_of(sums(y, x)), divisor);
        }
      }
    }
  }
}

}  // namespace

void filter(Context& context, const MatchedFilter& operation) {
  const auto& [image, filtered, taps] = operation;
  const int radius = narrow<int>(taps.size()) - 1;
  Passes passes;
  for (int k = -radius; k <= radius; ++k) {
    passes.first.push_back({radius + k, 0, taps[std::abs(k)]});
    passes.second.push_back({0, radius + k, taps[std::abs(k)]});
  }
  const Index most = context.side() - 2 * radius;
  for (const Tile& tile : tiles_of(filtered.rows(), filtered.columns(), most, most)) {
    passes.apply(context, tile.of(image, 2 * radius, 2 * radius), tile.of(filtered));
  }
}

template <class Sample>
void filter(Context& context, const Convolution<Sample>& operation) {
  const ConvolutionPlan plan(operation.kernel, operation.divisor, largest_sample<Sample>);
  if constexpr (std::integral<Sample>) {
    const auto passes =
        context.side() == largest_side ? tabled<Sample>(plan, operation.divisor) : std::nullopt;
    if constexpr (sizeof(Sample) == 1) {
      const Index rival = passes ? passes->instructions() : std::numeric_limits<Index>::max();
      // That way takes the kernel as it is, so it would not follow the CPU's approximation.
      if (!plan.is_approximate && convolve_bytes(context, operation, rival)) return;
    }
    if (passes) return convolve_channels(context, operation, *passes);
  }
  convolve_channels(context, operation, Passes{plan.first, plan.second});
}

template void filter(Context&, const Convolution<std::uint8_t>&);
template void filter(Context&, const Convolution<std::uint16_t>&);
template void filter(Context&, const Convolution<float>&);

}  // namespace starling::gles::image
