#pragma once

#include "stored_image.hpp"

namespace starling {

/// A run of stored pixels in one row.
struct StoredRow {
  /// In each plane, the byte that holds the first pixel.
  std::array<const std::byte*, 5> planes{};
  int first_bit = 0;
  int pixels = 0;
};

/// Turns stored rows into a PixelForm, for one thread. A row passes through only the steps that its
/// encoding needs, so a plain one is converted straight from where it lies.
class RowConverter {
 public:
  explicit RowConverter(const Layout& layout) : layout_(layout) {}

  void convert(const StoredRow& row, PixelForm form, std::byte* pixels);

 private:
  const std::byte* whole_samples(const StoredRow& row, int plane);
  const std::byte* interleaved_samples(const StoredRow& row);
  const std::byte* native_values(const std::byte* samples, int pixels);
  void write_grey8(const std::byte* native, int pixels, std::uint8_t* grey);
  void write_light(const std::byte* native, int pixels, float* light) const;

  const Layout& layout_;
  Buffer whole_;
  Buffer interleaved_;
  Buffer native_;
  Buffer shades_;
};

}  // namespace starling
