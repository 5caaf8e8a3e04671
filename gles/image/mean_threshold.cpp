// Four pixels to a texel, as they lie in memory. Eight rows are summed, then the block's height
// from those runs, and a last pass sums along the rows and compares.
#include "image/filters.hpp"
#include "image/tiles.hpp"

namespace starling::gles::image {
namespace {

constexpr int run_rows = 8;

/// Sums of 16 bits, a byte in each texture.
struct ColumnSums {
  Texture low;
  Texture high;
};

/// The uniform `way` of line_sum.glsl.
std::vector<float> way_of(const Coordinate& step) {
  return {step.offset[0], step.offset[1]};
}

/// For each of the first `rows`, the sum of `singles` rows and of `run_count` runs after them.
ColumnSums column_sums(Context& context, const Texture& image, int singles, const ColumnSums& runs,
                       int run_count, Index rows, Range texels) {
  Draw draw{.rows = {0, rows},
            .columns = texels,
            .textures = {{"image", &image}},
            .instructions = 80 + 20 * run_count};
  for (int row = 0; row < singles; ++row) draw.coordinates.push_back(texel_of(image, 0, row));
  if (run_count > 0) {
    draw.textures = {{"image", &image}, {"sums_low", &runs.low}, {"sums_high", &runs.high}};
    draw.coordinates.push_back(texel_of(runs.low, 0, singles));
    draw.uniforms = {{"way", way_of(texel_of(runs.low, 0, run_rows))}};
  }
  const auto byte = [&](Index upper) {
    draw.shader = {"image/column_sums.frag",
                   {{"SINGLES", singles}, {"LENGTH", run_count}, {"UPPER", upper}}};
    return render(context, draw);
  };
  return {byte(0), byte(1)};
}

ColumnSums block_sums(Context& context, const Texture& image, int block, const Tile& tile) {
  const Index rows = tile.rows.size();
  const Range texels = texels_for(tile.columns.size() + block - 1);
  ColumnSums runs;
  if (block > run_rows)
    runs = column_sums(context, image, run_rows, {}, 0, rows + block - run_rows, texels);
  return column_sums(context, image, block % run_rows, runs, block / run_rows, rows, texels);
}

std::vector<float> digits_of(int value, int base, int count) {
  std::vector<float> digits;
  for (; count > 0; --count, value /= base) digits.push_back(static_cast<float>(value % base));
  return digits;
}

}  // namespace

void filter(Context& context, const MeanThreshold& operation) {
  const auto& [pixels, mask, block, offset] = operation;
  const Index halo = block - 1;
  const Index side = context.side();
  for (const Tile& tile : tiles_of(mask.rows(), mask.columns(), side - halo, 4 * side - halo)) {
    const Texture image = context.upload(as_bytes(tile.of(pixels, halo, halo)));
    const auto [low, high] = block_sums(context, image, block, tile);
    const Draw compare{
        .shader = {"image/mean_threshold.frag", {{"REST", block % 8}, {"LENGTH", block / 4}}},
        .rows = {0, tile.rows.size()},
        .columns = texels_for(tile.columns.size()),
        .textures = {{"image", &image}, {"sums_low", &low}, {"sums_high", &high}},
        .coordinates = {texel_of(low), texel_of(low, block / 4), texel_of(low, block / 4 + 1),
                        texel_of(image, block / 8, block / 2),
                        texel_of(image, block / 8 + 1, block / 2), texel_of(high), texel_of(low)},
        .uniforms = {{"way", way_of(texel_of(low, 1))},
                     {"area", digits_of(block * block, 16, 4)},
                     {"half_area", digits_of(block * block / 2, 256, 2)},
                     {"offset", {static_cast<float>(std::clamp(offset, -256, 256))}}},
        .instructions = 200 + 5 * block};
    render(context, compare, as_bytes(tile.of(mask)));
  }
}

}  // namespace starling::gles::image
