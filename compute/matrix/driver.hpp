#pragma once

#include <functional>

#include <starling/operations/matrix.hpp>

namespace starling::cpu {

/// Work that follows a product, done on each block of C while the block is still in the cache.
template <class T>
struct Epilogue {
  /// Called once for each finished block, with the block's place in C. The blocks tile C; they are
  /// a few rows high and start at a multiple of the vector length. Several threads call it at once,
  /// and it must not throw. Wrap a lambda in std::ref and nothing is allocated.
  std::function<void(View<T> block, Range rows, Range columns)> finish;
  /// Whether only `finish` needs the product. C is then scratch space, of which as little as
  /// possible is touched.
  bool consumes_c = false;
};

/// Computes a product that has passed its `check`. It uses the rank's threads, or just the calling
/// thread when that is inside an OpenMP region. Only a thread's first call allocates.
template <class T>
void multiply(const MatrixProduct<T>& product, const Epilogue<T>& epilogue = {});

}  // namespace starling::cpu
