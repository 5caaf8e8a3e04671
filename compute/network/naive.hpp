#pragma once

#include <array>
#include <cmath>

#include <starling/operations/network.hpp>

namespace starling::naive {

inline float flushed(double value) {
  return std::abs(value) < StepRule::negligible ? 0 : static_cast<float>(value);
}

inline void step(const StepRule& rule, double gradient, float& value, float& first, float& second) {
  double direction = 0;
  if (rule.kind == StepRule::Kind::sgd) {
    first = flushed(double{rule.momentum} * first + gradient);
    direction = first;
  } else {
    first = flushed(double{rule.momentum} * first + (1.0 - rule.momentum) * gradient);
    second = flushed(double{rule.memory} * second + (1.0 - rule.memory) * gradient * gradient);
    direction = first / (std::sqrt(double{second}) + rule.epsilon);
  }
  value = flushed((1.0 - rule.decay) * value - rule.rate * direction);
}

template <class T>
void run(const GatherBatch<T>& operation) {
  const auto& [samples, picks, offsets, factors, inputs] = operation;
  for (std::size_t feature = 0; feature < offsets.size(); ++feature) {
    for (std::size_t sample = 0; sample < picks.size(); ++sample) {
      const float value = samples.row(picks[sample])[feature];
      inputs(feature, sample) = (value - offsets[feature]) * factors[feature];
    }
  }
}

inline void run(const Dense& operation) {
  const auto& [weights, biases, inputs, outputs, rectify, stamp] = operation;
  for (Index neuron = 0; neuron < outputs.rows(); ++neuron) {
    for (Index sample = 0; sample < outputs.columns(); ++sample) {
      double sum = biases(neuron, 0);
      for (Index input = 0; input < inputs.rows(); ++input) {
        sum += double{weights(neuron, input)} * inputs(input, sample);
      }
      outputs(neuron, sample) = rectify && sum < 0 ? 0 : static_cast<float>(sum);
    }
  }
}

inline void run(const DenseBackward& operation) {
  const auto& [weights, errors, inputs, input_errors] = operation;
  for (Index input = 0; input < inputs.rows(); ++input) {
    for (Index sample = 0; sample < inputs.columns(); ++sample) {
      double sum = 0;
      for (Index neuron = 0; neuron < errors.rows(); ++neuron) {
        sum += double{weights(neuron, input)} * errors(neuron, sample);
      }
      input_errors(input, sample) = inputs(input, sample) > 0 ? static_cast<float>(sum) : 0;
    }
  }
}

inline void run(const DenseGradient& operation) {
  const auto& [errors, inputs, gradient] = operation;
  for (Index neuron = 0; neuron < errors.rows(); ++neuron) {
    for (Index input = 0; input <= inputs.rows(); ++input) {
      double sum = 0;
      for (Index sample = 0; sample < errors.columns(); ++sample) {
        sum += errors(neuron, sample) * (input < inputs.rows() ? inputs(input, sample) : 1.0);
      }
      gradient(neuron, input) = static_cast<float>(sum);
    }
  }
}

inline void run(const OptimizerStep& operation) {
  const auto& [values, first, second] = operation.parameters;
  for (Index row = 0; row < values.rows(); ++row) {
    for (Index column = 0; column < values.columns(); ++column) {
      double gradient = 0;
      for (const View<const float> term : operation.gradients) gradient += term(row, column);
      step(operation.rule, gradient, values(row, column), first(row, column), second(row, column));
    }
  }
}

inline void run(const DenseUpdate& operation) {
  Grid<float> gradient(operation.errors.rows(), operation.inputs.rows() + 1);
  run(DenseGradient{operation.errors, operation.inputs, gradient.view()});
  const std::array<View<const float>, 1> terms{gradient.view()};
  run(OptimizerStep{terms, operation.parameters, operation.rule});
}

inline void run(const SoftmaxLoss& operation) {
  const auto& [logits, labels, errors, losses, scale] = operation;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    const auto sample = static_cast<Index>(i);
    double largest = logits(0, sample);
    for (Index row = 1; row < logits.rows(); ++row) {
      largest = std::max<double>(largest, logits(row, sample));
    }
    double sum = 0;
    for (Index row = 0; row < logits.rows(); ++row) sum += std::exp(logits(row, sample) - largest);
    double loss = std::log(sum);
    for (Index row = 0; row < logits.rows(); ++row) {
      const double probability = std::exp(logits(row, sample) - largest) / sum;
      if (row == labels[i]) loss += largest - logits(row, sample);
      errors(row, sample) = static_cast<float>(scale * (probability - (row == labels[i] ? 1 : 0)));
    }
    losses[i] = static_cast<float>(loss);
  }
}

}  // namespace starling::naive
