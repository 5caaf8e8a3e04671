// The parts of a network that are not matrix products.
#include <cmath>

#include "operations/designs.hpp"
#include "operations/rates.hpp"
#include "operations/windows.hpp"

namespace starling::npu {
namespace {

constexpr double operations_an_exponential = 12;

template <class T>
View<T> as_row(std::span<T> values) {
  return {values.data(), 1, std::ssize(values)};
}

Plane per_row(std::span<const float> values) {
  Plane plane(View<const float>(values.data(), std::ssize(values), 1));
  plane.per_row = true;
  return plane;
}

template <class T>
void scale(const Window& window) {
  const View<const T> samples = window.input<T>(0);
  const View<float> inputs = window.output<float>(0);
  for (Index feature = 0; feature < inputs.rows(); ++feature) {
    const float offset = window.input<float>(1)(feature, 0);
    const float factor = window.input<float>(2)(feature, 0);
    for (Index i = 0; i < inputs.columns(); ++i) {
      inputs(feature, i) = (static_cast<float>(samples(feature, i)) - offset) * factor;
    }
  }
}

/// The inputs are the outputs' old values, and then the terms of the gradient.
void step(const Window& window) {
  const std::size_t kept = window.outputs.size();
  for (std::size_t i = 0; i < kept; ++i) copy(window.inputs[i], window.outputs[i]);
  std::vector<View<const float>> terms;
  for (std::size_t i = kept; i < window.inputs.size(); ++i) terms.push_back(window.input<float>(i));
  const std::span<const float> rule = window.parameters;
  core_arithmetic().run(OptimizerStep{
      terms,
      {window.output<float>(0), window.output<float>(1), window.output<float>(kept - 1)},
      {kept == 3 ? StepRule::Kind::adam : StepRule::Kind::sgd, rule[0], rule[1], rule[2], rule[3],
       rule[4]}});
}

void softmax(const Window& window) {
  core_arithmetic().run(SoftmaxLoss{window.input<float>(0), window.input<std::int32_t>(1).row(0),
                                    window.output<float>(0), window.output<float>(1).row(0),
                                    window.parameters[0]});
}

/// A softmax over more classes than a core holds passes over them twice, some at a time. This is
/// what the two passes see. They keep three rows of figures on the samples.
struct SoftmaxPass {
  enum Figure : Index { largest, sum, labelled, figures };

  explicit SoftmaxPass(const Window& window)
      : logits(window.input<float>(0)),
        labels(window.input<std::int32_t>(1)),
        so_far(window.input<float>(2)),
        first(static_cast<Index>(window.parameters[0])),
        classes(static_cast<Index>(window.parameters[1])),
        scale(window.parameters[2]) {}

  View<const float> logits;
  View<const std::int32_t> labels;
  View<const float> so_far;
  Index first;
  Index classes;
  float scale;
};

void sum_exponentials(const Window& window) {
  using enum SoftmaxPass::Figure;
  const SoftmaxPass pass(window);
  const View<float> next = window.output<float>(0);
  copy(pass.so_far, next);
  for (Index i = 0; i < next.columns(); ++i) {
    for (Index row = 0; row < pass.logits.rows(); ++row) {
      next(largest, i) = std::max(next(largest, i), pass.logits(row, i));
      if (pass.first + row == pass.labels(0, i)) next(labelled, i) = pass.logits(row, i);
    }
    float more = 0;
    for (Index row = 0; row < pass.logits.rows(); ++row) {
      more += std::exp(pass.logits(row, i) - next(largest, i));
    }
    next(sum, i) = next(sum, i) * std::exp(pass.so_far(largest, i) - next(largest, i)) + more;
  }
}

void normalise(const Window& window) {
  using enum SoftmaxPass::Figure;
  const auto [logits, labels, found, first, classes, scale] = SoftmaxPass(window);
  const View<float> errors = window.output<float>(0);
  for (Index i = 0; i < errors.columns(); ++i) {
    for (Index row = 0; row < errors.rows(); ++row) {
      const float probability = std::exp(logits(row, i) - found(largest, i)) / found(sum, i);
      errors(row, i) = scale * (first + row == labels(0, i) ? probability - 1 : probability);
    }
    const bool known = Range{0, classes}.contains(labels(0, i));
    window.output<float>(1)(0, i) =
        std::log(found(sum, i)) + (known ? found(largest, i) - found(labelled, i) : 0);
  }
}

void softmax_in_passes(TileArray& array, const SoftmaxLoss& operation) {
  const auto& [logits, labels, errors, losses, scale] = operation;
  Grid<float> figures(SoftmaxPass::figures, logits.columns(), 0);
  std::ranges::fill(figures.view().row(SoftmaxPass::largest), std::numeric_limits<float>::lowest());
  const Index at_once = std::max<Index>(VectorUnit::find(array.chip()).value().room / 64, 1);
  for (const bool last : {false, true}) {
    for (Index first = 0; first < logits.rows(); first += at_once) {
      const Range some = Range{first, first + at_once}.within({0, logits.rows()});
      run_windowed(
          array,
          {.name = last ? "softmax" : "sum of exponentials",
           .rows = 1,
           .columns = logits.columns(),
           .inputs = {logits.part(some), as_row(labels), figures.view()},
           .outputs = last ? std::vector<Plane>{errors.part(some), as_row(losses)}
                           : std::vector<Plane>{figures.view()},
           .parameters = {static_cast<float>(first), static_cast<float>(logits.rows()), scale},
           .float_operations = static_cast<double>(some.size()) * (operations_an_exponential + 3),
           .body = last ? normalise : sum_exponentials});
    }
  }
}

}  // namespace

template <class T>
void run_on(TileArray& array, const GatherBatch<T>& operation) {
  const auto& [samples, picks, offsets, factors, inputs] = operation;
  // Picking the samples only moves bytes, and is the host's part as the packing of any block is.
  Grid<T> picked(inputs.rows(), inputs.columns());
  for (Index i = 0; const std::int32_t pick : picks) {
    for (Index feature = 0; const T value : samples.row(pick)) picked(feature++, i) = value;
    ++i;
  }
  run_windowed(array, {.name = "scale inputs",
                       .rows = inputs.rows(),
                       .columns = inputs.columns(),
                       .inputs = {picked.view(), per_row(offsets), per_row(factors)},
                       .outputs = {inputs},
                       .float_operations = 2,
                       .body = scale<T>});
}

template void run_on(TileArray&, const GatherBatch<std::uint8_t>&);
template void run_on(TileArray&, const GatherBatch<float>&);

void run_on(TileArray& array, const OptimizerStep& operation) {
  const auto& [gradients, parameters, rule] = operation;
  const bool adam = rule.kind == StepRule::Kind::adam;
  Windowed update{.name = "optimizer step",
                  .rows = parameters.values.rows(),
                  .columns = parameters.values.columns(),
                  .outputs = {parameters.values, parameters.first_moments},
                  .parameters = {rule.rate, rule.momentum, rule.memory, rule.epsilon, rule.decay},
                  .float_operations = static_cast<double>(gradients.size()) + (adam ? 18 : 4),
                  .body = step};
  if (adam) update.outputs.emplace_back(parameters.second_moments);
  update.inputs = update.outputs;
  update.inputs.insert(update.inputs.end(), gradients.begin(), gradients.end());
  run_windowed(array, update);
}

void run_on(TileArray& array, const SoftmaxLoss& operation) {
  const auto& [logits, labels, errors, losses, scale] = operation;
  const Windowed whole{
      .name = "softmax",
      .rows = 1,
      .columns = logits.columns(),
      .inputs = {logits, as_row(labels)},
      .outputs = {errors, as_row(losses)},
      .parameters = {scale},
      .float_operations = static_cast<double>(logits.rows()) * (operations_an_exponential + 4),
      .body = softmax};
  if (least_share(array.chip(), whole) <= 1) return run_windowed(array, whole);
  softmax_in_passes(array, operation);
}

}  // namespace starling::npu
