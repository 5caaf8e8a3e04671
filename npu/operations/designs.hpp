#pragma once

// Each operation as one or more graphs on an array. All may assume that the operation has passed
// its `check`, and that the array has the cores and the types for it.

#include <starling/device.hpp>

#include "npu/gemm.hpp"

namespace starling::npu {

/// Whether a core holds one window of it.
bool fits(const Chip& chip, const MeanThreshold& operation);

void run_on(TileArray& array, const MeanThreshold& operation);
void run_on(TileArray& array, const MatchedFilter& operation);
template <class Sample>
void run_on(TileArray& array, const Convolution<Sample>& operation);
template <class Sample>
void run_on(TileArray& array, const Sobel<Sample>& operation);

void run_on(TileArray& array, const Accelerations<float>& operation);

template <class T>
void run_on(TileArray& array, const GatherBatch<T>& operation);
void run_on(TileArray& array, const OptimizerStep& operation);
void run_on(TileArray& array, const SoftmaxLoss& operation);

/// The operations that are matrix products. It plans each shape once. K is never split, so that an
/// element has the same bits however the work is shared among ranks.
class Products {
 public:
  explicit Products(TileArray& array) : array_(array) {}

  void run(const MatrixProduct<float>& operation, bool rectify = false);
  void run(const Dense& operation);
  void run(const DenseBackward& operation);
  void run(const DenseGradient& operation);
  void run(const DenseUpdate& operation);

 private:
  const Gemm& planned(const Product& product);

  TileArray& array_;
  std::map<std::tuple<Index, Index, Index, bool, bool>, Gemm> plans_;
};

}  // namespace starling::npu
