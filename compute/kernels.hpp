#pragma once

// The CPU's tuned kernel for each operation. Its twin, `naive::run`, is in the `naive.hpp` beside
// it. Both may assume that the operation has passed its `check`.

#include <starling/device.hpp>

namespace starling {
struct FourierPlan;
}

namespace starling::cpu {

void run(const Convolution<std::uint8_t>& operation, const FourierPlan& plan);
void run(const Convolution<std::uint16_t>& operation, const FourierPlan& plan);
void run(const Convolution<std::uint8_t>& operation);
void run(const Convolution<std::uint16_t>& operation);
void run(const Convolution<float>& operation);
void run(const Sobel<std::uint8_t>& operation);
void run(const Sobel<std::uint16_t>& operation);
void run(const Sobel<float>& operation);
void run(const ColorThreshold<std::uint8_t>& operation);
void run(const ColorThreshold<std::uint16_t>& operation);
void run(const ColorThreshold<float>& operation);
void run(const ColorDetect& operation);

void run(const Accelerations<float>& operation);
void run(const Accelerations<double>& operation);
void run(const Potentials& operation);

void run(const MatrixProduct<float>& operation);
void run(const MatrixProduct<double>& operation);

void run(const GatherBatch<std::uint8_t>& operation);
void run(const GatherBatch<float>& operation);
void run(const Dense& operation);
void run(const DenseBackward& operation);
void run(const DenseGradient& operation);
void run(const OptimizerStep& operation);
void run(const DenseUpdate& operation);
void run(const SoftmaxLoss& operation);

void run(const MeanThreshold& operation);
void run(const MatchedFilter& operation);

inline void run(const HostKernel& operation) {
  operation.kernel();
}

}  // namespace starling::cpu
