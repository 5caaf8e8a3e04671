#pragma once

#include <optional>

#include <starling/device.hpp>

#include "npu/chip.hpp"

namespace starling::npu {

/// Three bf16 numbers add up to any fp32 number, so nine of their products make one of fp32.
constexpr double bf16_products_in_fp32 = 9;

/// A device file's constant. Throws an InputError if it lies outside the bounds.
double constant_within(const Chip& chip, const std::string& key, double otherwise, double low,
                       double high);

/// What kernel bodies compute with, on the blocks in their tile's memory: the host's own vector
/// code, so that a core rounds as the CPU does.
Device& core_arithmetic();

/// The cores that run element-wise kernels.
struct VectorUnit {
  /// None if the device has no such cores.
  static std::optional<VectorUnit> find(const Chip& chip);

  const TileKind* kind = nullptr;
  Index cores = 0;
  Index room = 0;  ///< A core's bytes for buffers.
  /// Operations a cycle.
  double integer_rate = 0;
  double float_rate = 0;  ///< 0 if they have no floating point.
  bool emulated = false;
};

}  // namespace starling::npu
