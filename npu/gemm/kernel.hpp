#pragma once

#include "gemm/geometry.hpp"

namespace starling::npu {

/// The cost and the body of a core in the grid's row `row`, without its ports. Its inputs are A and
/// B, and it holds its output for `geometry.firings_a_block()` firings.
Kernel product_kernel(const MatrixUnit& unit, const GemmPlan& plan, const Geometry& geometry,
                      Index row);

}  // namespace starling::npu
