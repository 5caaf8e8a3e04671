#pragma once

#include <vector>

#include <starling/io/catalog.hpp>

namespace starling::stars {

/// A star as one tile saw it.
struct Sighting {
  Star star;
  /// Whether it is so near the tile's border that another may report it.
  std::int64_t on_seam = 0;
};

/// How a tile reports a star of the whole image's coordinates, if it is the tile's to report. Two
/// tiles can differ slightly on where a star is, so both report one near their seam.
std::optional<Sighting> sight(const Star& star, Block tile);

/// Joins the sightings of band after band into one list, sorted by y and then x, with each star
/// once.
class Stitcher {
 public:
  /// Returns the stars that no later band can change or precede.
  std::vector<Star> add(Range rows, std::span<const Sighting> sightings);
  std::vector<Star> finish();

  void save(ByteWriter& state) const { state.put_all(pending_); }
  void restore(ByteReader& state) { pending_ = state.get_all<Sighting>(); }

 private:
  std::vector<Star> release(double above);

  std::vector<Sighting> pending_;
};

/// Sorts by y and then x.
void sort_by_position(std::span<Sighting> sightings);

}  // namespace starling::stars
