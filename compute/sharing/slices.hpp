#pragma once

#include <vector>

#include <starling/device.hpp>

namespace starling {

/// How an operation is cut into slices whose outputs do not overlap.
struct Slicing {
  Index count = 0;  ///< 0 for an operation that is not cut.
  double work = 0;  ///< Of one slice, in a unit that is the same for all operations of the type.
};

Slicing slicing_of(const Operation& operation);

/// The operation that computes just those slices.
Operation part_of(const Operation& operation, Range slices);

/// What an operation with slices writes, and may read first.
std::vector<View<std::byte>> outputs_of(const Operation& operation);

}  // namespace starling
