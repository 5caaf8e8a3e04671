#include <array>
#include <cmath>

#include "core/crowding.hpp"
#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "network/softmax_loss.cpp"
#include <hwy/foreach_target.h>
// Only now may the headers that depend on the instruction set follow.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace starling::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A class this far below the likeliest has a probability under 1e-13 and is given 0. The errors of
// a confident network would otherwise carry subnormal numbers into every product.
constexpr float hopeless = -30;

/// Works on as many samples as `d` has lanes, from `first` on.
template <class D>
HWY_INLINE void softmax_at(D d, const SoftmaxLoss& operation, Index first) {
  const auto& [logits, labels, errors, losses, scale] = operation;
  auto largest = hn::LoadU(d, &logits(0, first));
  for (Index row = 1; row < logits.rows(); ++row) {
    largest = hn::Max(largest, hn::LoadU(d, &logits(row, first)));
  }
  auto sum = hn::Zero(d);
  auto zero_or_nan = hn::Zero(d);  // Max and Exp may each drop a NaN
  for (Index row = 0; row < logits.rows(); ++row) {
    const auto lead = hn::Sub(hn::LoadU(d, &logits(row, first)), largest);
    const auto power = hn::IfThenZeroElse(hn::Lt(lead, hn::Set(d, hopeless)),
                                          hn::Exp(d, hn::Max(lead, hn::Set(d, hopeless))));
    hn::StoreU(power, d, &errors(row, first));
    sum = hn::Add(sum, power);
    zero_or_nan = hn::MulAdd(lead, hn::Zero(d), zero_or_nan);
  }
  std::array<float, 16> sums{};
  std::array<float, 16> largests{};
  std::array<float, 16> factors{};
  hn::StoreU(hn::Add(sum, zero_or_nan), d, sums.data());
  hn::StoreU(largest, d, largests.data());
  // ARMv7 has no vector division, and its estimate would keep a certain answer's error from 0.
  for (std::size_t lane = 0; lane < hn::Lanes(d); ++lane) factors[lane] = scale / sums[lane];
  for (Index row = 0; row < logits.rows(); ++row) {
    float* error = &errors(row, first);
    hn::StoreU(hn::Mul(hn::LoadU(d, error), hn::LoadU(d, factors.data())), d, error);
  }
  for (std::size_t lane = 0; lane < hn::Lanes(d); ++lane) {
    const auto sample = static_cast<std::size_t>(first) + lane;
    losses[sample] = std::log(sums[lane]);
    if (!Range{0, logits.rows()}.contains(labels[sample])) continue;
    losses[sample] += largests[lane] - logits(labels[sample], static_cast<Index>(sample));
    errors(labels[sample], static_cast<Index>(sample)) -= scale;
  }
}

void softmax_loss(const SoftmaxLoss& operation) {
  const hn::CappedTag<float, 16> d;
  const auto lanes = static_cast<Index>(hn::Lanes(d));
  const Index samples = operation.logits.columns();
  const Index whole = samples - samples % lanes;
#pragma omp parallel for if (repays_threads(samples * operation.logits.rows(), 8193))
  for (Index first = 0; first < whole; first += lanes) softmax_at(d, operation, first);
  for (Index first = whole; first < samples; ++first) {
    softmax_at(hn::CappedTag<float, 1>(), operation, first);
  }
}

}  // namespace starling::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starling::cpu {

HWY_EXPORT(softmax_loss);

void run(const SoftmaxLoss& operation) {
  HWY_DYNAMIC_DISPATCH(softmax_loss)(operation);
}

}  // namespace starling::cpu
#endif
