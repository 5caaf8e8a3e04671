#include "operations/rates.hpp"

#include <fmt/core.h>

#include "compute/devices.hpp"

namespace starling::npu {

double constant_within(const Chip& chip, const std::string& key, double otherwise, double low,
                       double high) {
  const double value = chip.constant(key, otherwise);
  if (!(value >= low && value <= high)) {
    throw InputError(fmt::format("{}: the constant {} is {}, but must be from {} to {}", chip.name,
                                 key, value, low, high));
  }
  return value;
}

Device& core_arithmetic() {
  static const std::unique_ptr<Device> cpu = make_cpu_device();
  return *cpu;
}

std::optional<VectorUnit> VectorUnit::find(const Chip& chip) {
  for (const TileKind& kind : chip.kinds) {
    if (kind.role != Role::compute || kind.vector_bytes_per_cycle <= 0) continue;
    VectorUnit unit{.kind = &kind,
                    .cores = std::ssize(kind.rows) * chip.columns,
                    .room = kind.memories.front().bytes - kind.stack_bytes,
                    .integer_rate = kind.vector_bytes_per_cycle / 2};
    // A core without a matrix unit lists no types, and is taken to have fp32.
    if (kind.arithmetic.empty() || kind.arithmetic.contains("fp32")) {
      unit.float_rate = kind.vector_bytes_per_cycle / 4;
    } else if (kind.arithmetic.contains("bf16")) {
      unit.float_rate = kind.vector_bytes_per_cycle / 2 / bf16_products_in_fp32;
      unit.emulated = true;
    }
    return unit;
  }
  return std::nullopt;
}

}  // namespace starling::npu
