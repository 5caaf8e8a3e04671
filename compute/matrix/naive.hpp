#pragma once

#include <cmath>

#include <starling/operations/matrix.hpp>

namespace starling::naive {

template <class T>
void run(const MatrixProduct<T>& product) {
  for (Index i = 0; i < product.c.rows(); ++i) {
    for (Index j = 0; j < product.c.columns(); ++j) {
      T sum = product.accumulate ? product.c(i, j) : 0;
      for (Index k = 0; k < product.depth(); ++k) {
        sum = std::fma(product.transpose_a ? product.a(k, i) : product.a(i, k),
                       product.transpose_b ? product.b(j, k) : product.b(k, j), sum);
      }
      product.c(i, j) = sum;
    }
  }
}

}  // namespace starling::naive
