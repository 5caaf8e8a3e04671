#pragma once

#include <deque>

#include <starling/io/catalog.hpp>
#include <starling/io/image_writer.hpp>

namespace starling::stars {

/// Writes a 0/255 mask with a disc for each star, whose radius is the star's FWHM.
class StarMask {
 public:
  StarMask(OutputFile& file, Block region);

  /// Stars come in order of y. Extended sources are left out.
  void add(std::span<const Star> stars);
  void finish();

  void save(ByteWriter& state) const;
  void restore(ByteReader& state);

 private:
  Range next_rows() const;
  void write_band();

  std::string path_;
  Block region_;
  Index band_rows_;
  std::unique_ptr<ImageWriter> writer_;
  Index top_;
  std::deque<Star> stars_;
  Grid<std::uint8_t> band_;
};

}  // namespace starling::stars
