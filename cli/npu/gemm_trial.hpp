#pragma once

#include "npu/gemm.hpp"

namespace starling {

struct GemmTrial {
  double max_error = 0;  ///< The largest difference of an element of C from the CPU's, in doubles.
  std::uint64_t checksum = 0;
};

/// Runs the product on seeded operands, or on none if the array only times. Throws an InputError if
/// the node lacks the memory, and an Error if C is wrong.
GemmTrial try_product(npu::TileArray& array, const npu::Gemm& gemm, std::uint64_t seed);

}  // namespace starling
