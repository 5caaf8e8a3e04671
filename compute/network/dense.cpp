// The passes of a dense layer. Each is a matrix product, and the rest of its arithmetic is done on
// every strip of the product while that is still in the cache.
#include <array>
#include <limits>

#include "core/crowding.hpp"
#include "kernels.hpp"
#include "matrix/driver.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "network/dense.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace starling::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// Calls `body(d, x)` on whole vectors and then on single lanes, which take the same arithmetic, so
/// that a value does not depend on its place in a row.
template <class Body>
HWY_INLINE void along(Index length, const Body& body) {
  const hn::ScalableTag<float> d;
  const auto end = static_cast<std::size_t>(length);
  std::size_t x = 0;
  for (; x + hn::Lanes(d) <= end; x += hn::Lanes(d)) body(d, x);
  for (; x < end; ++x) body(hn::CappedTag<float, 1>(), x);
}

float sum_of(std::span<const float> values) {
  const hn::ScalableTag<float> d;
  auto sums = hn::Zero(d);
  std::size_t x = 0;
  for (; x + hn::Lanes(d) <= values.size(); x += hn::Lanes(d)) {
    sums = hn::Add(sums, hn::LoadU(d, &values[x]));
  }
  float sum = hn::GetLane(hn::SumOfLanes(d, sums));
  for (; x < values.size(); ++x) sum += values[x];
  return sum;
}

template <class D>
HWY_INLINE hn::Vec<D> flushed(D d, hn::Vec<D> value) {
  return hn::IfThenZeroElse(hn::Lt(hn::Abs(value), hn::Set(d, StepRule::negligible)), value);
}

/// Steps the parameters of one row, from column `first` on.
template <StepRule::Kind kind>
void step_row(const StepRule rule, std::span<const float> gradient, const Parameters& parameters,
              Index row, Index first) {
  float* values = &parameters.values(row, first);
  float* firsts = &parameters.first_moments(row, first);
  float* seconds = &parameters.second_moments(row, first);
  along(std::ssize(gradient), [=](auto d, std::size_t x) HWY_ATTR {
    const auto g = hn::LoadU(d, &gradient[x]);
    constexpr bool adam = kind == StepRule::Kind::adam;
    const auto push = adam ? hn::Mul(hn::Set(d, 1 - rule.momentum), g) : g;
    auto direction =
        flushed(d, hn::MulAdd(hn::Set(d, rule.momentum), hn::LoadU(d, firsts + x), push));
    hn::StoreU(direction, d, firsts + x);
    if constexpr (adam) {
      const auto square = hn::Mul(hn::Mul(hn::Set(d, 1 - rule.memory), g), g);
      const auto second =
          flushed(d, hn::MulAdd(hn::Set(d, rule.memory), hn::LoadU(d, seconds + x), square));
      hn::StoreU(second, d, seconds + x);
      direction = hn::Div(direction, hn::Add(hn::Sqrt(second), hn::Set(d, rule.epsilon)));
    }
    const auto kept = hn::Mul(hn::Set(d, 1 - rule.decay), hn::LoadU(d, values + x));
    hn::StoreU(flushed(d, hn::NegMulAdd(hn::Set(d, rule.rate), direction, kept)), d, values + x);
  });
}

void step(const StepRule& rule, std::span<const float> gradient, const Parameters& parameters,
          Index row, Index first) {
  using enum StepRule::Kind;
  (rule.kind == adam ? step_row<adam> : step_row<sgd>)(rule, gradient, parameters, row, first);
}

void forward(const Dense& operation) {
  const auto finish = [&](View<float> sums, Range neurons, Range /*samples*/) HWY_ATTR {
    for (Index row = 0; row < sums.rows(); ++row) {
      const float bias = operation.biases(neurons.begin + row, 0);
      const float least = operation.rectify ? 0 : -std::numeric_limits<float>::infinity();
      along(sums.columns(), [=, out = &sums(row, 0)](auto d, std::size_t x) HWY_ATTR {
        // A comparison, unlike Max, lets a NaN through to the loss on every instruction set.
        const auto value = hn::Add(hn::LoadU(d, out + x), hn::Set(d, bias));
        hn::StoreU(hn::IfThenZeroElse(hn::Lt(value, hn::Set(d, least)), value), d, out + x);
      });
    }
  };
  multiply<float>({operation.weights, operation.inputs, operation.outputs}, {std::ref(finish)});
}

void backward(const DenseBackward& operation) {
  const auto finish = [&](View<float> errors, Range rows, Range samples) HWY_ATTR {
    for (Index row = 0; row < errors.rows(); ++row) {
      const float* inputs = &operation.inputs(rows.begin + row, samples.begin);
      along(errors.columns(), [=, out = &errors(row, 0)](auto d, std::size_t x) HWY_ATTR {
        const auto active = hn::Gt(hn::LoadU(d, inputs + x), hn::Zero(d));
        hn::StoreU(hn::IfThenElseZero(active, hn::LoadU(d, out + x)), d, out + x);
      });
    }
  };
  multiply<float>(
      {operation.weights, operation.errors, operation.input_errors, /*transpose_a=*/true},
      {std::ref(finish)});
}

void gradient(const DenseGradient& operation) {
  const Index inputs = operation.inputs.rows();
  const auto finish = [&](View<float> /*block*/, Range neurons, Range columns) HWY_ATTR {
    for (Index row = neurons.begin; row < neurons.end && columns.end == inputs; ++row) {
      operation.gradient(row, inputs) = sum_of(operation.errors.row(row));
    }
  };
  multiply<float>({.a = operation.errors,
                   .b = operation.inputs,
                   .c = operation.gradient.part({0, operation.errors.rows()}, {0, inputs}),
                   .transpose_b = true},
                  {std::ref(finish)});
}

void update(const DenseUpdate& operation) {
  const Index inputs = operation.inputs.rows();
  const auto finish = [&](View<float> block, Range neurons, Range columns) HWY_ATTR {
    for (Index row = neurons.begin; row < neurons.end; ++row) {
      step(operation.rule, block.row(row - neurons.begin), operation.parameters, row,
           columns.begin);
      if (columns.end != inputs) continue;
      const std::array of_bias{sum_of(operation.errors.row(row))};
      step(operation.rule, of_bias, operation.parameters, row, inputs);
    }
  };
  thread_local Grid<float> scratch;
  scratch.reshape(operation.errors.rows(), round_up(inputs, 16));
  multiply<float>({.a = operation.errors,
                   .b = operation.inputs,
                   .c = scratch.view().part({0, scratch.rows()}, {0, inputs}),
                   .transpose_b = true},
                  {.finish = std::ref(finish), .consumes_c = true});
}

void optimizer_step(const OptimizerStep& operation) {
  constexpr Index piece = 1024;
  const std::span<const View<const float>> terms = operation.gradients;
  const Index columns = terms[0].columns();
#pragma omp parallel for if (repays_threads(terms[0].rows() * columns, 8193))
  for (Index row = 0; row < terms[0].rows(); ++row) {
    HWY_ALIGN std::array<float, piece> sums;
    for (Index first = 0; first < columns; first += piece) {
      const Index length = std::min(piece, columns - first);
      const float* so_far = &terms[0](row, first);
      for (const View<const float>& term : terms.subspan(1)) {
        along(length, [&, more = &term(row, first)](auto d, std::size_t x) HWY_ATTR {
          hn::StoreU(hn::Add(hn::LoadU(d, so_far + x), hn::LoadU(d, more + x)), d, &sums[x]);
        });
        so_far = sums.data();
      }
      step(operation.rule, {so_far, so_far + length}, operation.parameters, row, first);
    }
  }
}

}  // namespace starling::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starling::cpu {

HWY_EXPORT(forward);
HWY_EXPORT(backward);
HWY_EXPORT(gradient);
HWY_EXPORT(update);
HWY_EXPORT(optimizer_step);

void run(const Dense& operation) {
  HWY_DYNAMIC_DISPATCH(forward)(operation);
}

void run(const DenseBackward& operation) {
  HWY_DYNAMIC_DISPATCH(backward)(operation);
}

void run(const DenseGradient& operation) {
  HWY_DYNAMIC_DISPATCH(gradient)(operation);
}

void run(const DenseUpdate& operation) {
  HWY_DYNAMIC_DISPATCH(update)(operation);
}

void run(const OptimizerStep& operation) {
  HWY_DYNAMIC_DISPATCH(optimizer_step)(operation);
}

}  // namespace starling::cpu
#endif
