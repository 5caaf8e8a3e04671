#include "gemm/geometry.hpp"

#include "operations/rates.hpp"

namespace starling::npu {
namespace {

const Memory* staging_of(const Chip& chip, const TileKind& core) {
  if (!chip.has_streams()) return &core.memories.front();
  const auto kind = std::ranges::find(chip.kinds, Role::memory, &TileKind::role);
  return kind == chip.kinds.end() ? nullptr : &kind->memories.front();
}

MatrixUnit unit_of(const Chip& chip, const TileKind& kind, const Arithmetic& arithmetic) {
  return {.chip = &chip,
          .kind = &kind,
          .tiles = chip.tiles(Role::compute, kind.name),
          .tile_rows = std::ssize(kind.rows),
          .arithmetic = arithmetic,
          .peak_share = constant_within(chip, "gemm.kernel_share", 1, 0.001, 1),
          .sum_cycles = constant_within(chip, "gemm.sum_cycles", 0, 0, 1e6),
          .call_cycles = constant_within(chip, "gemm.call_cycles", 0, 0, 1e9),
          .clear_us = constant_within(chip, "clear_us", 0, 0, 1e9),
          .stack_bytes = static_cast<Index>(constant_within(
              chip, "gemm.stack_bytes", static_cast<double>(kind.stack_bytes), 0, 1e9)),
          .transposed_b = chip.constant("gemm.transposed_b", 0) != 0,
          .adds_atomically = chip.has_streams()
                                 ? std::ranges::all_of(chip.gateways, &Gateway::atomic_add)
                                 : std::ranges::any_of(kind.pipes, &Pipe::atomic_add),
          .staging = staging_of(chip, kind)};
}

}  // namespace

std::optional<MatrixUnit> MatrixUnit::find(const Chip& chip, Type type, bool emulates) {
  const std::string name(name_of(type));
  for (const TileKind& kind : chip.kinds) {
    if (kind.role == Role::compute && kind.arithmetic.contains(name)) {
      return unit_of(chip, kind, kind.arithmetic.at(name));
    }
  }
  if (type != Type::fp32 || !emulates) return std::nullopt;
  std::optional<MatrixUnit> unit = find(chip, Type::bf16, false);
  if (unit) {
    unit->arithmetic.macs_per_cycle /= bf16_products_in_fp32;
    unit->emulated = true;
  }
  return unit;
}

double MatrixUnit::cycles(Shape block) const {
  const auto sums =
      static_cast<double>(round_up(block.m, arithmetic.m) * round_up(block.n, arithmetic.n));
  const auto depth = static_cast<double>(round_up(block.k, arithmetic.k));
  return call_cycles + sums * (sum_cycles + depth / (arithmetic.macs_per_cycle * peak_share));
}

Geometry::Geometry(const MatrixUnit& unit, const GemmPlan& plan)
    : parts(plan.split_k),
      element(bytes_of(plan.product.type)),
      a_bytes(plan.block.m * plan.block.k * element),
      b_bytes(plan.block.k * plan.block.n * element),
      c_bytes(plan.block.m * plan.block.n * sum_bytes),
      row_blocks(divide_up(plan.product.shape.m, plan.block.m)),
      column_blocks(divide_up(plan.product.shape.n, plan.block.n)),
      steps(
          round_up(divide_up(plan.product.shape.k, plan.block.k * plan.split_k), plan.load_depth)),
      c_copies(unit.adds_atomically ? 1 : plan.split_k) {
  if (unit.chip->has_streams()) {
    row_blocks = round_up(row_blocks, plan.cores.rows);
    column_blocks = round_up(column_blocks, plan.cores.columns);
    sharers = plan.cores.rows;
  }
  if (plan.product.bias) {
    preamble = round_up(divide_up(sharers * plan.block.m, plan.block.k), plan.load_depth);
  }
  padded = {row_blocks * plan.block.m, plan.split_k * steps * plan.block.k,
            column_blocks * plan.block.n};
  b_depth = padded.k + row_blocks / sharers * preamble * plan.block.k;
}

}  // namespace starling::npu
