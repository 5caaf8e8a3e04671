#pragma once

// What the cores of the image designs run. Graph files name them too.

#include <npu/chip.hpp>

namespace starling::npu {

/// `rules` holds a type, a threshold and a maximum for each channel of a pixel.
template <class Sample>
void threshold(const Firing& firing, std::span<const double> rules);

/// From pixels of three or four bytes to one byte of hue.
void hue(const Firing& firing);
/// From one byte to a pixel of three, or of four with an alpha of 255.
void grey_to_color(const Firing& firing);
void bitwise_or(const Firing& firing);
void bitwise_and(const Firing& firing);

/// The cycles of an element-wise kernel that writes this many bytes.
inline double vector_cycles(const TileKind& kind, Index bytes) {
  return static_cast<double>(bytes) / kind.vector_bytes_per_cycle;
}

/// Finding a hue takes about as long as writing this many bytes.
constexpr Index hue_effort = 32;

/// The first kind of tile that runs element-wise kernels. Throws InputError if there is none.
const TileKind& vector_kind(const Chip& chip);

}  // namespace starling::npu
