#pragma once

#include <cmath>
#include <vector>

#include <starling/io/catalog.hpp>
#include <starling/io/image_writer.hpp>
#include <starling/output_file.hpp>

namespace starling::stars {

/// The pixels behind one pixel of a preview. Blanks are left out.
struct CellSum {
  float sum = 0;
  float count = 0;
};

/// Shrinks a region to screen size by a whole factor, a band at a time, on any rank.
class Shrinker {
 public:
  explicit Shrinker(Block region);

  Block region() const { return region_; }
  Index factor() const { return factor_; }
  Index columns() const { return divide_up(region_.columns.size(), factor_); }
  /// The rows of the small picture that some rows of the image fall in.
  Range rows_of(Range rows) const {
    const Range inside = rows.within(region_.rows).shifted(-region_.rows.begin);
    return {inside.begin / factor_, divide_up(inside.end, factor_)};
  }

  /// The sums over `rows`, for each cell of `rows_of(rows)`. `pixels` shows `shown`.
  template <class T>
  std::vector<CellSum> shrink(View<const T> pixels, Block shown, Range rows) const {
    const Block part = Block{rows, region_.columns}.within(region_);
    const View<const T> inside = part_of(pixels, shown, part);
    const Range small_rows = rows_of(rows);
    std::vector<CellSum> sums(narrow<std::size_t>(small_rows.size() * columns()));
    const View<CellSum> cells(sums.data(), small_rows.size(), columns());
#pragma omp parallel for
    for (Index column = 0; column < cells.columns(); ++column) {
      const Range xs =
          Range{column * factor_, (column + 1) * factor_}.within({0, inside.columns()});
      for (Index y = 0; y < inside.rows(); ++y) {
        CellSum line;
        for (const float value : inside.part({y, y + 1}, xs).row(0)) {
          if (std::isfinite(value)) line = {line.sum + value, line.count + 1};
        }
        const Index row = (part.rows.begin + y - region_.rows.begin) / factor_;
        CellSum& cell = cells(row - small_rows.begin, column);
        cell = {cell.sum + line.sum, cell.count + line.count};
      }
    }
    return sums;
  }

 private:
  Block region_;
  Index factor_;
};

/// The screen-size picture of a run, which rank 0 puts together from shrunken bands.
class Preview {
 public:
  /// Throws at once if the file's format is unknown.
  Preview(OutputFile& file, Block region);

  void add_light(Range rows, std::span<const CellSum> sums) { add(light_, rows, sums); }
  /// Tints the picture where a 0/255 mask is set.
  void add_mask(Range rows, std::span<const CellSum> sums) { add(mask_, rows, sums); }
  /// Rings the stars, or only the brightest of them where more would hide the picture.
  void add_stars(std::span<const Star> stars);
  Index stars_marked() const { return std::ssize(stars_); }

  void finish();

  void save(ByteWriter& state) const;
  void restore(ByteReader& state);

 private:
  void add(Grid<CellSum>& cells, Range rows, std::span<const CellSum> sums);

  Shrinker shrinker_;
  Grid<CellSum> light_;
  Grid<CellSum> mask_;
  Index rows_begun_ = 0;  // of those two
  Index zoom_;
  ImageInfo picture_;
  std::string path_;
  std::unique_ptr<ImageWriter> writer_;
  std::vector<Star> stars_;  // a heap, with the faintest on top
};

}  // namespace starling::stars
