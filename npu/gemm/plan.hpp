#pragma once

#include "gemm/geometry.hpp"

namespace starling::npu {

/// Plans that honour the choices, the quickest first by a closed-form estimate. If none fits the
/// memories, the result is the smallest, for the mapper to refuse with its ledger. Throws an
/// InputError for choices that no plan can honour.
std::vector<GemmPlan> plans_for(const MatrixUnit& unit, const Product& product,
                                const GemmChoices& choices);

/// The time that the simulator will roughly give, in microseconds.
double estimate_us(const MatrixUnit& unit, const GemmPlan& plan);

}  // namespace starling::npu
