#pragma once

#include <starling/operations/network.hpp>

namespace starling::cpu {
void run(const GatherBatch<std::uint8_t>& operation);
void run(const GatherBatch<float>& operation);
void run(const Dense& operation);
void run(const DenseBackward& operation);
void run(const DenseGradient& operation);
void run(const OptimizerStep& operation);
void run(const DenseUpdate& operation);
void run(const SoftmaxLoss& operation);
}  // namespace starling::cpu

namespace starling::naive {
void run(const GatherBatch<std::uint8_t>& operation);
void run(const GatherBatch<float>& operation);
void run(const Dense& operation);
void run(const DenseBackward& operation);
void run(const DenseGradient& operation);
void run(const OptimizerStep& operation);
void run(const DenseUpdate& operation);
void run(const SoftmaxLoss& operation);
}  // namespace starling::naive
