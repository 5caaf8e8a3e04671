#pragma once

#include "npu/gemm.hpp"

namespace starling::npu {

constexpr Index sum_bytes = 4;
/// The most cores whose results share one way out.
constexpr Index cores_in_a_group = 4;

constexpr Index bytes_of(Type type) {
  return type == Type::int8 ? 1 : type == Type::fp32 ? 4 : 2;
}

constexpr bool is_whole(Type type) {
  return type == Type::int8 || type == Type::int16;
}

/// The cores that multiply one type, and what a product needs to know of their device.
struct MatrixUnit {
  /// None if the device lacks the type.
  static std::optional<MatrixUnit> find(const Chip& chip, Type type, bool emulates);

  /// Of one kernel call, which adds the product of two blocks to a third.
  double cycles(Shape block) const;

  const Chip* chip = nullptr;
  const TileKind* kind = nullptr;
  std::vector<Tile> tiles;
  Index tile_rows = 0;
  Arithmetic arithmetic;
  bool emulated = false;
  double peak_share = 1;
  double sum_cycles = 0;
  double call_cycles = 0;
  double clear_us = 0;
  Index stack_bytes = 0;
  bool transposed_b = false;  ///< Whether B lies in main memory with K along its rows.
  bool adds_atomically = false;
  /// The memory in which loads land on their way to a core; none if they go straight there.
  const Memory* staging = nullptr;
};

/// A plan's sizes. The matrices are padded with zeros to whole blocks, and on a stream network,
/// where the cores move in step, to whole rounds of the grid.
///
/// A core has no third input for a bias. So the bias lies behind B, as further rows, and the rows
/// for a round come down B's stream in a preamble, from which each core picks its own.
struct Geometry {
  Geometry(const MatrixUnit& unit, const GemmPlan& plan);

  Index firings_a_block() const { return preamble + steps; }
  /// Of all cores together.
  double firings() const {
    return static_cast<double>(row_blocks * column_blocks) *
           static_cast<double>(parts * firings_a_block());
  }

  Index parts = 1;
  Index element = 0;  ///< Bytes.
  Index a_bytes = 0;  ///< Of one block.
  Index b_bytes = 0;
  Index c_bytes = 0;
  Index row_blocks = 0;
  Index column_blocks = 0;
  Index steps = 0;  ///< Blocks along one part of K.
  Index preamble = 0;
  Index sharers = 1;  ///< The rows of cores that see the same stream of B.
  Shape padded;
  Index b_depth = 0;   ///< B's rows with the bias.
  Index c_copies = 1;  ///< One for each part of K, where they cannot be added atomically.
};

}  // namespace starling::npu
