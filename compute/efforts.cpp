#include "efforts.hpp"

#include <limits>

#include "filter/fourier_plan.hpp"

namespace starling {
namespace {

template <class T>
Index count_in(View<T> view) {
  return view.rows() * view.columns();
}

/// The threads share a kernel evenly, and it passes once over each of the views.
template <class... Views>
Effort kernel_effort(std::string_view kind, Index units, Views... views) {
  return {kind, units, units, ((count_in(views) * Index{sizeof(*views.data())}) + ...)};
}

/// Of the names for samples of one, two and four bytes.
template <class Sample>
std::string_view by_sample(std::array<std::string_view, 3> names) {
  return names[sizeof(Sample) / 2];
}

Effort effort_for(const MeanThreshold& op) {
  return kernel_effort("kernel_mean_threshold", count_in(op.mask), op.image, op.mask);
}

Effort effort_for(const MatchedFilter& op) {
  return kernel_effort("kernel_matched_filter", count_in(op.filtered) * std::ssize(op.taps),
                       op.image, op.filtered);
}

template <class Sample>
Effort effort_for(const Convolution<Sample>& op) {
  constexpr bool is_whole = std::integral<Sample>;
  using Limits = std::numeric_limits<Sample>;
  const ConvolutionPlan plan(op.kernel, op.divisor, is_whole ? Limits::max() : Limits::infinity());
  const Index samples = count_in(op.filtered);
  if (is_whole && FourierPlan::of(op.kernel, op.divisor, plan, sizeof(Sample))) {
    return kernel_effort("kernel_convolution_fourier", samples, op.image, op.filtered);
  }
  const std::string_view kind = by_sample<Sample>(
      {plan.fits_16_bits ? "kernel_convolution_u8_whole" : "kernel_convolution_u8",
       "kernel_convolution_u16", "kernel_convolution_f32"});
  const Index taps = std::ssize(plan.first) + std::ssize(plan.second);
  return kernel_effort(kind, samples * taps, op.image, op.filtered);
}

template <class Sample>
Effort effort_for(const Sobel<Sample>& op) {
  const auto kind = by_sample<Sample>({"kernel_sobel_u8", "kernel_sobel_u16", "kernel_sobel_f32"});
  return kernel_effort(kind, count_in(op.image), op.image, op.edges);
}

template <class Sample>
Effort effort_for(const ColorThreshold<Sample>& op) {
  return kernel_effort("kernel_color_threshold", count_in(op.image) * Index{sizeof(Sample)},
                       op.image, op.result);
}

Effort effort_for(const ColorDetect& op) {
  return kernel_effort("kernel_color_detect", count_in(op.image), op.image, op.result);
}

template <class T>
Effort effort_for(const MatrixProduct<T>& op) {
  return kernel_effort(sizeof(T) == 4 ? "kernel_product_f32" : "kernel_product_f64",
                       count_in(op.c) * op.depth(), op.a, op.b, op.c);
}

template <class T, Index components>
Effort effort_for(const GravitySum<T, components>& op) {
  const Index pairs = op.targets.columns() * op.sources.columns();
  return kernel_effort(components == 1  ? "kernel_potentials"
                       : sizeof(T) == 4 ? "kernel_forces_f32"
                                        : "kernel_forces_f64",
                       op.acting == Sources::all ? pairs : pairs / 2, op.targets, op.sources);
}

template <class T>
Effort effort_for(const GatherBatch<T>& op) {
  return kernel_effort("gather_batch", count_in(op.inputs), op.inputs);
}

Effort effort_for(const Dense& op) {
  return kernel_effort("kernel_dense", count_in(op.weights) * op.inputs.columns(), op.weights);
}

Effort effort_for(const DenseBackward& op) {
  return kernel_effort("kernel_dense", count_in(op.weights) * op.inputs.columns(), op.weights);
}

Effort effort_for(const DenseGradient& op) {
  return kernel_effort("kernel_dense", count_in(op.gradient) * op.inputs.columns(), op.gradient);
}

Effort effort_for(const OptimizerStep& op) {
  const auto& [values, first, second] = op.parameters;
  const Index numbers_read = count_in(values) * (std::ssize(op.gradients) + 3);
  return kernel_effort("kernel_optimizer", numbers_read, values, first, second);
}

Effort effort_for(const DenseUpdate& op) {
  const auto& [values, first, second] = op.parameters;
  return kernel_effort("kernel_dense_update", count_in(values) * op.inputs.columns(), values, first,
                       second);
}

Effort effort_for(const SoftmaxLoss& op) {
  return kernel_effort("softmax_loss", count_in(op.logits), op.logits);
}

/// The graph that runs it has stated the effort already, from its node.
Effort effort_for(const HostKernel& /*op*/) {
  return {"", 0};
}

}  // namespace

Effort effort_of(const Operation& operation) {
  if (!Effort::is_metered()) return {"", 0};
  return std::visit([](const auto& typed) { return effort_for(typed); }, operation);
}

Effort effort_of(const nn::Call& call) {
  if (!Effort::is_metered() || nn::operator_of(*call.node).states_effort) return {"", 0};
  const Index results = call.outputs.empty() ? 0 : call.out().count();
  const std::string_view name = nn::operator_of(*call.node).name;
  if (name == "conv_gradient") {
    const nn::Shape& shape = call.out().shape;  // groups of samples, and then as the weights
    const Index terms = call.in(1).count() * (results / std::max<Index>(shape[0] * shape[1], 1));
    return {"kernel_conv_gradient", terms, shape[0]};
  }
  if (name != "Conv" && name != Dense::name && name != "integer_conv") {
    const Index elements = std::max(results, call.has(0) ? call.in(0).count() : 0);
    return {"graph_element", elements, elements};
  }
  const nn::Tensor& weights = call.in(1);
  const bool is_depthwise = weights.shape[1] == 1 && call.in(0).shape[1] > 1;
  const std::string_view kind = name != "integer_conv"
                                    ? (is_depthwise ? "kernel_depthwise_f32" : "kernel_conv_f32")
                                    : (is_depthwise ? "kernel_depthwise_i8" : "kernel_conv_i8");
  return {kind, results * (weights.count() / std::max<Index>(weights.shape[0], 1)), results};
}

}  // namespace starling
