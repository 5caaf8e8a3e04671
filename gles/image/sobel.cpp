#include "image/filters.hpp"
#include "image/tiles.hpp"
#include "image/weighted_sum.hpp"

namespace starling::gles::image {
namespace {

/// A tile of the image with its halo.
template <class Sample>
Texture upload(Context& context, const Sobel<Sample>& operation, const Tile& tile) {
  const Range samples{tile.columns.begin * operation.channels,
                      (tile.columns.end + 2) * operation.channels};
  return context.upload(as_bytes(Tile{tile.rows, samples}.of(operation.image, 2)));
}

/// A texture for each byte of the grey, four pixels to a texel.
std::vector<Texture> grey_of(Context& context, Texture image, int channels, int bytes,
                             const Tile& tile) {
  std::vector<Texture> grey;
  if (channels * bytes == 1) {
    grey.push_back(std::move(image));
    return grey;
  }
  Draw draw = four_pixels_of(image, "image/grey.frag", channels, bytes);
  draw.rows = {0, tile.rows.size() + 2};
  draw.columns = texels_for(tile.columns.size() + 2);
  draw.instructions = 100 * bytes * bytes;
  for (int byte = 0; byte < bytes; ++byte) {
    draw.uniforms = {{"upper", {static_cast<float>(byte)}}};
    grey.push_back(render(context, draw));
  }
  return grey;
}

/// The differences come first, and then the grey and the blur: bright pixels that nearly cancel
/// then lose nothing.
Texture gradient(Context& context, const Texture& image, int channels, const Tile& tile,
                 bool down) {
  const Index rows = tile.rows.size();
  const Index columns = tile.columns.size();
  const Texture differences =
      weighted_sum(context, image, {{0, 0, -1}, {down ? 2 : 0, down ? 0 : 2 * channels, 1}},
                   down ? rows : rows + 2, (down ? columns + 2 : columns) * channels);
  const auto grey = channels < 3 ? std::vector{1.F} : std::vector{0.299F, 0.587F, 0.114F};
  std::vector<Tap> blur;
  for (int k = 0; k < 3; ++k) {
    for (int channel = 0; const float share : grey) {
      blur.push_back(
          {down ? 0 : k, (down ? k * channels : 0) + channel++, k == 1 ? 2 * share : share});
    }
  }
  return weighted_sum(context, differences, blur, rows, columns, channels);
}

}  // namespace

template <class Sample>
void filter(Context& context, const Sobel<Sample>& operation) {
  constexpr int bytes = sizeof(Sample);
  const auto& [image, edges, channels] = operation;
  const Index most_columns = context.side() / (channels * bytes) * 4 - 2;
  for (const Tile& tile :
       tiles_of(edges.rows(), edges.columns(), context.side() - 2, most_columns)) {
    const auto grey = grey_of(context, upload(context, operation, tile), channels, bytes, tile);
    Draw draw{.shader = {"image/sobel.frag", {{"BYTES", bytes}}},
              .rows = {0, tile.rows.size()},
              .columns = texels_for(tile.columns.size() * bytes),
              .textures = {{"grey_low", &grey.front()}, {"grey_high", &grey.back()}},
              .instructions = 60 * bytes};
    for (int k = 0; k < 6; ++k) draw.coordinates.push_back(shared_by(bytes, grey[0], k % 2, k / 2));
    render(context, draw, as_bytes(tile.of(edges)));
  }
}

void filter(Context& context, const Sobel<float>& operation) {
  const auto& [pixels, edges, channels] = operation;
  const Index side = context.side();
  for (const Tile& tile : tiles_of(edges.rows(), edges.columns(), side - 2, side / channels - 2)) {
    const Texture image = upload(context, operation, tile);
    const Texture gx = gradient(context, image, channels, tile, false);
    const Texture gy = gradient(context, image, channels, tile, true);
    const Draw draw{.shader = {"image/magnitudes.frag"},
                    .rows = {0, tile.rows.size()},
                    .columns = {0, tile.columns.size()},
                    .textures = {{"gx", &gx}, {"gy", &gy}},
                    .coordinates = {texel_of(gx)},
                    .instructions = 250};
    render(context, draw, as_bytes(tile.of(edges)));
  }
}

template void filter(Context&, const Sobel<std::uint8_t>&);
template void filter(Context&, const Sobel<std::uint16_t>&);

}  // namespace starling::gles::image
