#pragma once

#include <starling/operations/gravity.hpp>

namespace starling::cpu {
void run(const Accelerations<float>& operation);
void run(const Accelerations<double>& operation);
void run(const Potentials& operation);
}  // namespace starling::cpu

namespace starling::naive {
void run(const Accelerations<float>& operation);
void run(const Accelerations<double>& operation);
void run(const Potentials& operation);
}  // namespace starling::naive
