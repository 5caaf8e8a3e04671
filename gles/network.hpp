#pragma once

#include "product.hpp"

// The GPU computes a layer's product. The CPU finishes each element as it rounds it.

namespace starling::gles {

void run(Multiplier& multiplier, const Dense& operation);
void run(Multiplier& multiplier, const DenseBackward& operation);
void run(Multiplier& multiplier, const DenseGradient& operation);
void run(Multiplier& multiplier, const DenseUpdate& operation);

}  // namespace starling::gles
