// The colour filters work on the bytes as they lie in memory. Three channels do not fit a texel's
// four lanes, so what each byte needs is looked up in a texture as wide as the tile.
#include <cstring>

#include "image/filters.hpp"
#include "image/tiles.hpp"

namespace starling::gles::image {
namespace {

/// Tiles that start on a whole texel and on a whole pixel of any size.
template <class Sample>
std::vector<Tile> pixel_tiles(const Context& context, View<Sample> result) {
  const Index samples = 4 * context.side() / Index{sizeof(Sample)};
  return tiles_of(result.rows(), result.columns(), context.side(), samples / 12 * 12);
}

/// The rows of the rules. On each side of the threshold, a result is the sample's bytes under a
/// mask, plus a constant.
enum RuleRow : std::uint8_t { limit, mask_above, plus_above, mask_below, plus_below, rule_rows };

template <class Sample>
Texture rules_of(Context& context, const ColorThreshold<Sample>& operation, Index samples) {
  using enum ThresholdType;
  Grid<Sample> rules(rule_rows, samples, 0);
  for (Index x = 0; x < samples; ++x) {
    const auto [type, threshold, maximum] =
        operation.rules.at(narrow<std::size_t>(x % operation.channels));
    const auto keep_sample = [&](RuleRow row) { std::memset(&rules(row, x), 255, sizeof(Sample)); };
    rules(limit, x) = threshold;
    if (type == binary) rules(plus_above, x) = maximum;
    if (type == binary_inverse) rules(plus_below, x) = maximum;
    if (type == truncate) rules(plus_above, x) = threshold;
    if (type == keep || type == to_zero) keep_sample(mask_above);
    if (type == keep || type == to_zero_inverse || type == truncate) keep_sample(mask_below);
  }
  return context.upload(as_bytes(rules.view()));
}

Texture masks_of(Context& context, int channels, Index bytes) {
  Grid<std::uint8_t> masks(16, bytes);
  for (Index choice = 0; choice < masks.rows(); ++choice) {
    for (Index x = 0; x < bytes; ++x) {
      const bool is_alpha = x % channels == 3;
      masks(choice, x) = is_alpha || (choice >> (x / channels % 4) & 1) != 0 ? 255 : 0;
    }
  }
  return context.upload(as_bytes(masks.view()));
}

}  // namespace

template <class Sample>
void filter(Context& context, const ColorThreshold<Sample>& operation) {
  const auto tiles = pixel_tiles(context, operation.result);
  if (tiles.empty()) return;
  const Texture rules = rules_of(context, operation, tiles[0].columns.size());
  for (const Tile& tile : tiles) {
    const auto bytes = as_bytes(tile.of(operation.image));
    const Texture image = context.upload(bytes);
    Draw draw{.shader = {"image/color_threshold.frag", {{"BYTES", sizeof(Sample)}}},
              .rows = {0, bytes.rows()},
              .columns = texels_for(bytes.columns()),
              .textures = {{"image", &image}, {"rules", &rules}},
              .coordinates = {texel_of(image)},
              .instructions = 25 * sizeof(Sample)};
    for (Index row = 0; row < rule_rows; ++row) {
      const auto [scale, offset] = texel_of(rules, 0, row);
      draw.coordinates.push_back({{scale[0], 0}, {0, offset[1] + scale[1] / 2}});
    }
    render(context, draw, as_bytes(tile.of(operation.result)));
  }
}

void filter(Context& context, const ColorDetect& operation) {
  const auto& [pixels, result, channels, hues] = operation;
  const auto tiles = pixel_tiles(context, result);
  if (tiles.empty()) return;
  const Texture masks = masks_of(context, channels, tiles[0].columns.size());
  std::vector<float> ranges;
  for (const auto [low, high] : hues) {
    ranges.insert(ranges.end(), {static_cast<float>(low), static_cast<float>((high - low) & 255)});
  }
  for (const Tile& tile : tiles) {
    const Texture image = context.upload(as_bytes(tile.of(pixels)));
    Draw choose = four_pixels_of(image, "image/hue.frag", channels, 1);
    choose.rows = {0, tile.rows.size()};
    choose.columns = texels_for(tile.columns.size() / channels);
    choose.uniforms = {{"ranges", ranges}};
    choose.instructions = 120;
    const Texture choices = render(context, choose);
    const Draw keep{.shader = {"image/keep_pixels.frag"},
                    .rows = choose.rows,
                    .columns = texels_for(tile.columns.size()),
                    .textures = {{"image", &image}, {"choices", &choices}, {"masks", &masks}},
                    .coordinates = {texel_of(image), shared_by(channels, choices), texel_of(masks)},
                    .instructions = 10};
    render(context, keep, as_bytes(tile.of(result)));
  }
}

template void filter(Context&, const ColorThreshold<std::uint8_t>&);
template void filter(Context&, const ColorThreshold<std::uint16_t>&);
template void filter(Context&, const ColorThreshold<float>&);

}  // namespace starling::gles::image
