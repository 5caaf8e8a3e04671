#pragma once

#include "gemm/geometry.hpp"

namespace starling::npu {

/// The arrays of every product's graph, laid out as its Geometry says.
constexpr ArrayId array_a{0};
constexpr ArrayId array_b{1};
constexpr ArrayId array_c{2};

Graph product_graph(const MatrixUnit& unit, const GemmPlan& plan);

}  // namespace starling::npu
