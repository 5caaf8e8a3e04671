#pragma once

#include <starling/operations/matrix.hpp>

namespace starling::cpu {
void run(const MatrixProduct<float>& operation);
void run(const MatrixProduct<double>& operation);
}  // namespace starling::cpu

namespace starling::naive {
void run(const MatrixProduct<float>& operation);
void run(const MatrixProduct<double>& operation);
}  // namespace starling::naive
