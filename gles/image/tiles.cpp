#include "image/tiles.hpp"

namespace starling::gles::image {

std::vector<Tile> tiles_of(Index rows, Index columns, Index most_rows, Index most_columns) {
  std::vector<Tile> tiles;
  for (Index y = 0; y < rows; y += most_rows) {
    for (Index x = 0; x < columns; x += most_columns) {
      tiles.push_back(
          {{y, std::min(y + most_rows, rows)}, {x, std::min(x + most_columns, columns)}});
    }
  }
  return tiles;
}

Texture render(Context& context, Draw draw, View<std::byte> result) {
  Texture target = context.texture(side_for(draw.rows.end), side_for(draw.columns.end));
  draw.target = &target;
  context.draw(draw, result);
  return target;
}

Coordinate every(Index step, const Texture& texture, Index column) {
  Coordinate coordinate = texel_of(texture, column);
  coordinate.offset[0] -= coordinate.scale[0] * static_cast<float>(step - 1) / 2;
  coordinate.scale[0] *= static_cast<float>(step);
  return coordinate;
}

Coordinate shared_by(Index sharing, const Texture& texture, Index column, Index row) {
  Coordinate coordinate = texel_of(texture, column, row);
  coordinate.scale[0] /= static_cast<float>(sharing);
  return coordinate;
}

Draw four_pixels_of(const Texture& image, std::string shader, int channels, int sample_bytes) {
  Draw draw{.shader = {std::move(shader), {{"CHANNELS", channels}, {"BYTES", sample_bytes}}},
            .textures = {{"image", &image}}};
  const int texels = channels * sample_bytes;
  for (int texel = 0; texel < texels; ++texel)
    draw.coordinates.push_back(every(texels, image, texel));
  return draw;
}

}  // namespace starling::gles::image
