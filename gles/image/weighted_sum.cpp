#include "image/weighted_sum.hpp"

#include <bit>

#include "image/tiles.hpp"

namespace starling::gles::image {
namespace {

/// Summing each pass apart also keeps the rounding error of a large kernel small.
constexpr Index taps_a_pass = 16;
constexpr Index instructions_a_tap = 500;

/// The uniforms `taps` and `weights` of weighted_sum.frag.
struct Uniforms {
  Uniforms(const Texture& image, std::span<const Tap> pass, bool highp) {
    bool has_product = false;
    for (std::size_t k = 0; k < pass.size(); ++k) {
      const auto [row, column, weight] = pass[k];
      const auto [x, y] = texel_of(image, column, row).offset;
      const bool first = k == 0 || pass[k - 1].weight != weight;
      const bool last = k + 1 == pass.size() || pass[k + 1].weight != weight;
      const float products = has_product ? 2 : 1;
      taps.insert(taps.end(), {x, y, highp ? weight : first ? 0.F : 1.F, last ? products : 0});
      has_product |= last;
      const auto bytes = std::bit_cast<std::array<std::uint8_t, 4>>(weight);
      weights.insert(weights.end(), bytes.begin(), bytes.end());
    }
  }

  std::vector<float> taps;
  std::vector<float> weights;
};

}  // namespace

Texture weighted_sum(Context& context, const Texture& image, std::vector<Tap> taps, Index rows,
                     Index columns, Index step, View<float> result) {
  if (!context.highp()) {
    std::ranges::stable_sort(taps, {},
                             [](const Tap& tap) { return std::bit_cast<int>(tap.weight); });
  }
  Texture total;
  for (std::size_t done = 0; done < taps.size(); done += taps_a_pass) {
    const Index count = std::min(taps_a_pass, narrow<Index>(taps.size() - done));
    const Uniforms uniforms(image, {&taps[done], narrow<std::size_t>(count)}, context.highp());
    const Texture& earlier = done == 0 ? image : total;
    const bool is_last = done + taps_a_pass >= taps.size();
    // The short loop of highp is worth unrolling. The other is one long program for any count.
    total = render(
        context,
        {.shader = {"image/weighted_sum.frag", {{"TAPS", context.highp() ? count : taps_a_pass}}},
         .rows = {0, rows},
         .columns = {0, columns},
         .textures = {{"image", &image}, {"earlier", &earlier}},
         .coordinates = {every(step, image), texel_of(earlier)},
         .uniforms = {{"taps", uniforms.taps},
                      {"weights", uniforms.weights},
                      {"count", {static_cast<float>(count)}},
                      {"has_earlier", {done == 0 ? 0.F : 1.F}}},
         .instructions = instructions_a_tap * count},
        is_last ? as_bytes(result) : View<std::byte>());
  }
  return total;
}

}  // namespace starling::gles::image
