#pragma once

// Where each tile lies in the picture, and what is written in it.

#include <npu/mapping.hpp>

namespace starling::npu {

constexpr double tile_width = 210;
constexpr double line_height = 14;
constexpr double tile_gap = 56;  ///< Where the streams run.
constexpr double page_margin = 24;

struct Point {
  double x = 0;
  double y = 0;
};

/// A line of text in a tile.
struct Caption {
  std::string left;
  std::string right;
  int fifo = -1;  ///< Whose colour it has.
  bool bold = false;
  double filled = -1;  ///< The share of a bar behind it.
};

struct Box {
  Tile tile;
  Point corner;
  double height = 0;
  std::vector<Caption> captions;
};

struct Floorplan {
  Floorplan(const Mapping& mapping, const Result* result);

  const Box& at(Tile tile) const { return boxes.at(tile); }
  /// The height at which a mover meets its tile: that of the caption which names it.
  double level_of(const Mapping& mapping, std::size_t mover) const;

  std::map<Tile, Box> boxes;  ///< Large arrays leave out their empty columns.
  std::vector<std::size_t> mover_captions;
  int columns = 0;
  Point size;
};

}  // namespace starling::npu
