#pragma once

#include <starling/io/image_info.hpp>

namespace starling::stars {

/// The grid of tiles on which an image is searched. It follows from the image's size alone, so the
/// stars found do not depend on the ranks, the threads or the region asked for.
class Tiling {
 public:
  explicit Tiling(const ImageInfo& image)
      : whole_(Block::of(image.height, image.width)),
        height_(even_size(image.height, std::clamp<Index>(band_pixels / image.width, 64, 256))),
        width_(even_size(image.width, 768)) {}

  Index tile_height() const { return height_; }
  Index rows() const { return divide_up(whole_.rows.end, height_); }
  Index columns() const { return divide_up(whole_.columns.end, width_); }

  Block tile(Index row, Index column) const {
    return Block{{row * height_, (row + 1) * height_}, {column * width_, (column + 1) * width_}}
        .within(whole_);
  }
  /// A tile and as much of its halo as the image has.
  Block with_halo(Block tile, Index halo) const { return tile.widened(halo).within(whole_); }

  /// The whole tiles that a region touches.
  Block covering(Block region) const {
    const auto outwards = [](Range range, Index step) {
      return Range{range.begin / step * step, round_up(range.end, step)};
    };
    const Block inside = region.within(whole_);
    return Block{outwards(inside.rows, height_), outwards(inside.columns, width_)}.within(whole_);
  }

  /// The tiles of a band of `covering`.
  std::vector<Block> tiles_of(Block band) const {
    std::vector<Block> tiles;
    for (Index left = band.columns.begin; left < band.columns.end; left += width_) {
      tiles.push_back(tile(band.rows.begin / height_, left / width_));
    }
    return tiles;
  }

 private:
  static constexpr Index band_pixels = 10'500'000;

  /// A size of at most `most` that leaves no sliver at the end.
  static Index even_size(Index length, Index most) {
    return divide_up(length, divide_up(length, most));
  }

  Block whole_;
  Index height_;
  Index width_;
};

}  // namespace starling::stars
