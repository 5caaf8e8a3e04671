// Four samples to a texel, as they lie in memory. A tap seldom lies a whole number of texels away,
// so the texture holds up to four copies of the tile, one under another, each shifted by another
// byte. The exact sum is then looked up in a table, which divides and rounds as the CPU does.
#include <numeric>
#include <set>

#include "compute/convolution_plan.hpp"
#include "image/filters.hpp"
#include "image/tiles.hpp"

namespace starling::gles::image {
namespace {

constexpr Index group_taps = 9;
constexpr float group_weight = 127;
constexpr Index most_groups = 25;  // A tap is a uniform, and ARM's driver has room for 256.
constexpr Index table_columns = 256;
constexpr Index instructions_a_group = 24;  // For each sample.

/// A denominator of which every weight is the nearest float to a multiple, or 0. Past the small
/// ones, it tries those of typed decimals.
float denominator_of(const std::vector<Tap>& taps) {
  const auto suits = [&](float denominator) {
    return std::ranges::all_of(taps, [&](const Tap& tap) {
      const float numerator = std::rint(tap.weight * denominator);
      return std::abs(numerator) <= 0x1p24F && numerator / denominator == tap.weight;
    });
  };
  for (int denominator = 1; denominator <= largest_side; ++denominator) {
    if (suits(static_cast<float>(denominator))) return static_cast<float>(denominator);
  }
  for (const float denominator : {1e4F, 1e5F, 1e6F, 1e7F}) {
    if (suits(denominator)) return denominator;
  }
  return 0;
}

/// The kernel as whole multiples of `factor` / `scale`. A tap's column is counted in bytes.
struct WholeKernel {
  WholeKernel(View<const float> kernel, int channels) {
    for (int row = 0; row < kernel.rows(); ++row) {
      for (int column = 0; column < kernel.columns(); ++column) {
        if (kernel(row, column) != 0) taps.push_back({row, column * channels, kernel(row, column)});
      }
    }
    scale = denominator_of(taps);
    if (!is_whole()) return;
    const auto numerator = [&](const Tap& tap) { return std::lrint(tap.weight * scale); };
    for (const Tap& tap : taps) factor = std::gcd(factor, numerator(tap));
    for (Tap& tap : taps) {
      tap.weight = static_cast<float>(numerator(tap)) / static_cast<float>(factor);
      (tap.weight < 0 ? least_sum : greatest_sum) += 255.0 * tap.weight;
    }
  }

  bool is_whole() const { return scale != 0; }
  double first_row() const { return std::floor(least_sum / table_columns); }
  double table_rows() const { return std::floor(greatest_sum / table_columns) - first_row() + 1; }

  std::vector<Tap> taps;
  float scale = 1;
  long factor = 0;
  double least_sum = 0;
  double greatest_sum = 0;
};

/// The taps in the shader's groups. A large weight is cut up, and weights of 0 fill the gaps.
std::vector<Tap> grouped(const std::vector<Tap>& taps) {
  std::vector<Tap> slots;
  float room = 0;
  for (Tap tap : taps) {
    while (tap.weight != 0) {
      if (slots.size() % group_taps == 0) room = group_weight;
      slots.push_back({tap.row, tap.column, std::clamp(tap.weight, -room, room)});
      tap.weight -= slots.back().weight;
      room -= std::abs(slots.back().weight);
    }
  }
  while (slots.empty() || slots.size() % group_taps != 0) slots.emplace_back();
  return slots;
}

Texture results_of(Context& context, const WholeKernel& kernel, float divisor) {
  Grid<std::uint32_t> table(static_cast<Index>(kernel.table_rows()), table_columns);
  auto sum = static_cast<Index>(kernel.first_row()) * table_columns;
  for (std::uint32_t& texel : table.values()) {
    const auto numerator = static_cast<float>(sum++ * kernel.factor);
    texel = sample_of<std::uint8_t>(numerator / kernel.scale, divisor);
  }
  return context.upload(as_bytes(table.view()));
}

Texture upload_copies(Context& context, View<const std::byte> bytes, const std::set<int>& shifts) {
  Texture copies = context.texture(side_for(bytes.rows() * std::ssize(shifts)),
                                   side_for(texels_for(bytes.columns()).end));
  for (Index copy = 0; const int shift : shifts) {
    context.write(copies, bytes.part({0, bytes.rows()}, {shift, bytes.columns()}),
                  copy++ * bytes.rows());
  }
  return copies;
}

}  // namespace

bool convolve_bytes(Context& context, const Convolution<std::uint8_t>& operation,
                    Index instructions) {
  const auto& [pixels, filtered, channels, weights, divisor] = operation;
  const Index side = context.side();
  const WholeKernel kernel(weights, channels);
  const bool has_table = side >= table_columns && kernel.table_rows() <= static_cast<double>(side);
  if (!kernel.is_whole() || !has_table) return false;
  const std::vector<Tap> slots = grouped(kernel.taps);
  std::set<int> shifts;
  for (const Tap& tap : slots) shifts.insert(tap.column % 4);
  const Index halo_rows = weights.rows() - 1;
  const Index halo_bytes = (weights.columns() - 1) * channels;
  const Index most_rows = side / std::ssize(shifts) - halo_rows;
  const Index groups = std::ssize(slots) / group_taps;
  if (groups > std::min(most_groups, instructions / instructions_a_group) || most_rows < 1)
    return false;

  const Texture results = results_of(context, kernel, divisor);
  const std::vector row_of_sum{static_cast<float>(0.5 - kernel.first_row()),
                               texel_of(results).scale[1]};
  for (const Tile& tile :
       tiles_of(filtered.rows(), filtered.columns(), most_rows, 4 * side - halo_bytes)) {
    const auto bytes = as_bytes(tile.of(pixels, halo_rows, halo_bytes));
    const Texture copies = upload_copies(context, bytes, shifts);
    std::vector<float> taps;
    for (const Tap& tap : slots) {
      const Index copy = std::distance(shifts.begin(), shifts.find(tap.column % 4));
      const auto [x, y] = texel_of(copies, tap.column / 4, copy * bytes.rows() + tap.row).offset;
      taps.insert(taps.end(), {x, y, tap.weight});
    }
    const Draw draw{.shader = {"image/byte_convolution.frag", {{"GROUPS", groups}}},
                    .rows = {0, tile.rows.size()},
                    .columns = texels_for(tile.columns.size()),
                    .textures = {{"image", &copies}, {"results", &results}},
                    .coordinates = {texel_of(copies)},
                    .uniforms = {{"taps", taps}, {"row_of_sum", row_of_sum}},
                    .instructions = 40 + 150 * groups};
    render(context, draw, as_bytes(tile.of(filtered)));
  }
  return true;
}

}  // namespace starling::gles::image
