#pragma once

#include <vector>

#include "context.hpp"

namespace starling::gles::image {

/// A part of a result that the GPU makes in one go.
struct Tile {
  Range rows;
  Range columns;

  /// The tile's part of a view, and so many rows and columns beyond its far edges.
  template <class T>
  View<T> of(View<T> view, Index more_rows = 0, Index more_columns = 0) const {
    return view.part({rows.begin, rows.end + more_rows},
                     {columns.begin, columns.end + more_columns});
  }
};

/// Covers `rows` × `columns` with tiles of at most `most_rows` × `most_columns`.
std::vector<Tile> tiles_of(Index rows, Index columns, Index most_rows, Index most_columns);

/// The texels that hold so many bytes.
inline Range texels_for(Index bytes) {
  return {0, divide_up(bytes, 4)};
}

/// Draws into a new texture, which is large enough for the draw's rows and columns. `result` takes
/// a copy of its first bytes.
Texture render(Context& context, Draw draw, View<std::byte> result = {});

/// For the target's column x, the texel of `texture` in column `step` × x + `column`.
Coordinate every(Index step, const Texture& texture, Index column = 0);

/// For the target's column x, the texel of `texture` in column x / `sharing` + `column`.
Coordinate shared_by(Index sharing, const Texture& texture, Index column = 0, Index row = 0);

/// A draw whose fragments each read four pixels of `image`, by the macros of pixels.glsl.
Draw four_pixels_of(const Texture& image, std::string shader, int channels, int sample_bytes);

}  // namespace starling::gles::image
