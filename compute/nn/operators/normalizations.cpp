// BatchNormalization and LayerNormalization.
#include <cmath>

#include <starling/in_parallel.hpp>

#include "core/crowding.hpp"
#include "nn/elements.hpp"
#include "nn/kernels.hpp"

namespace starling::nn {
namespace {

enum NormInput : std::uint8_t { norm_x, norm_scale, norm_shift, norm_mean, norm_variance };

View<float> rows_of_channels(const Tensor& x) {
  return {x.as<float>(), x.count() / x.shape[1], x.shape[1]};
}

double inverse_deviation(const Node& node, float variance) {
  return 1 / std::sqrt(double{variance} + node.get("epsilon", 1e-5F));
}

/// A row of factors and a row of shifts.
Tensor normalization_factors(const Node& node, const std::vector<Tensor>& inputs) {
  Tensor factors = Tensor::zeros(Type::float32, {2, inputs[norm_scale].count()});
  for (Index c = 0; c < factors.shape[1]; ++c) {
    const double factor =
        inputs[norm_scale][{c}] * inverse_deviation(node, inputs[norm_variance][{c}]);
    factors[{0, c}] = static_cast<float>(factor);
    factors[{1, c}] = static_cast<float>(inputs[norm_shift][{c}] - factor * inputs[norm_mean][{c}]);
  }
  return factors;
}

void batch_norm_shapes(Call& call) {
  const Tensor x = call.floats(norm_x, 2);
  for (const std::size_t place : {norm_scale, norm_shift, norm_mean, norm_variance}) {
    Call::require(call.floats(place).shape == Shape{x.shape[1]} && x.shape[1] > 0,
                  "it needs one value of each kind for a channel");
  }
  call.arrange(norm_x, channels_last(x.rank()));
  call.give(x.type, x.shape, channels_last(x.rank()));
  for (int more = 0; more < 2 && call.node->integer("training_mode") != 0; ++more)
    call.give(x.type, {x.shape[1]});
}

/// In ONNX's training mode, the batch's own figures stand in for the running ones, and move them.
std::vector<Tensor> with_figures_in_use(const Call& call) {
  std::vector<Tensor> inputs = call.inputs;
  if (call.node->integer("training_mode") == 0) return inputs;
  const Tensor rows =
      inputs[norm_x]
          .permuted(channels_last(inputs[norm_x].rank()))
          .split_into({rows_of_channels(inputs[norm_x]).rows(), inputs[norm_scale].count()});
  const Node mean{"ReduceMean", {}, {{"axes", Shape{0}}, {"keepdims", Index{0}}}};
  inputs[norm_mean] = evaluate(mean, {rows});
  const Tensor offsets = evaluate({"Sub"}, {rows, inputs[norm_mean]});
  inputs[norm_variance] = evaluate(mean, {evaluate({"Mul"}, {offsets, offsets})});
  for (std::size_t place = 1; place < call.outputs.size(); ++place) {
    map_floats(
        call.outputs[place],
        [kept = call.node->get("momentum", 0.9F)](float old, float own) {
          return std::lerp(own, old, kept);
        },
        call.in(norm_shift + place), inputs[norm_shift + place]);
  }
  return inputs;
}

void plain_batch_norm(Call& call) {
  const std::vector<Tensor> in = with_figures_in_use(call);
  const Clamp clamp = Clamp::absorbed_by(*call.node);
  for_each_index(call.out().shape, [&](const Shape& at) {
    const Shape c{at[1]};
    const double standard =
        (in[norm_x][at] - in[norm_mean][c]) * inverse_deviation(*call.node, in[norm_variance][c]);
    call.out()[at] = clamp(static_cast<float>(standard * in[norm_scale][c] + in[norm_shift][c]));
  });
}

void tuned_batch_norm(Call& call) {
  scale_channels(rows_of_channels(call.in(norm_x)), nullptr,
                 normalization_factors(*call.node, with_figures_in_use(call)).matrix(),
                 Clamp::absorbed_by(*call.node), call.out().as<float>());
}

/// Of one channel over all the groups, in their order.
double total_of(const Tensor& groups, Index channel) {
  const View<float> terms = groups.matrix();
  double total = 0;
  for (Index group = 0; group < terms.rows(); ++group) total += terms(group, channel);
  return total;
}

double values_of_a_channel(const Tape& tape, Value x) {
  Shape shape = tape.shape(x);
  shape[0] = tape.batch.total;
  shape[1] = 1;
  return static_cast<double>(count_of(shape));
}

/// In training, the mean and the variance are the whole batch's. The running ones become inputs 5
/// and 6, and the variance that the second learns is input 7.
void rehearse_batch_norm(Tape& tape, Node& node) {
  if (!tape.needs(node.inputs[norm_mean])) return;
  const Value x = node.inputs[norm_x];
  const auto shapes = [](Call& call) {
    for (int output = 0; output < 3; ++output) call.give(Type::float32, {call.in(0).shape[1]});
  };
  const auto figures = [count = values_of_a_channel(tape, x)](Call& call) {
    for (Index c = 0; c < call.out().count(); ++c) {
      const double mean = total_of(call.in(0), c) / count;
      const double variance = std::max(total_of(call.in(1), c) / count - mean * mean, 0.0);
      call.outputs[0][{c}] = static_cast<float>(mean);
      call.outputs[1][{c}] = static_cast<float>(variance);
      call.outputs[2][{c}] = static_cast<float>(variance * count / std::max(count - 1, 1.0));
    }
  };
  const Value sums = add_channel_sums(tape, x, x);
  const Value mean = tape.add(
      node_of({"batch_figures", shapes, figures}, {tape.gathered(sums), tape.gathered(sums + 1)}),
      3);
  node.inputs = {x,        node.inputs[norm_scale], node.inputs[norm_shift],    mean,
                 mean + 1, node.inputs[norm_mean],  node.inputs[norm_variance], mean + 2};
}

void batch_norm_gradient(Tape& tape, const Node& node, Value error) {
  const Value x = node.inputs[norm_x];
  const bool is_of_batch = node.inputs.size() > 5;
  // Its inputs are the normalization's, the errors, and the sums of these and of these times x.
  const auto shapes = [](Call& call) {
    const Order order = channels_last(call.in(norm_x).rank());
    for (const std::size_t place : {0, 5}) call.arrange(place, order);
    call.give(Type::float32, call.in(norm_x).shape, order);
    for (int output = 0; output < 2; ++output) call.give(Type::float32, call.in(norm_scale).shape);
  };
  const auto backward = [share = is_of_batch ? 1 / values_of_a_channel(tape, x) : 0](Call& call) {
    Grid<float> factors(3, call.in(norm_scale).count());
    for (Index c = 0; c < factors.columns(); ++c) {
      const double mean = call.in(norm_mean)[{c}];
      const double inverse = inverse_deviation(*call.node, call.in(norm_variance)[{c}]);
      const double of_shift = total_of(call.in(6), c);
      const double of_scale = (total_of(call.in(7), c) - mean * of_shift) * inverse;
      const double gain = call.in(norm_scale)[{c}] * inverse;
      factors(0, c) = static_cast<float>(gain);
      factors(1, c) = static_cast<float>(gain * share * (of_scale * inverse * mean - of_shift));
      factors(2, c) = static_cast<float>(-gain * share * of_scale * inverse);
      call.outputs[1][{c}] = static_cast<float>(of_scale);
      call.outputs[2][{c}] = static_cast<float>(of_shift);
    }
    scale_channels(rows_of_channels(call.in(5)), call.in(norm_x).as<float>(), factors.view(), {},
                   call.out().as<float>());
  };
  const Value sums = add_channel_sums(tape, error, x);
  std::vector<Value> inputs(node.inputs.begin(), node.inputs.begin() + 5);
  inputs.insert(inputs.end(), {error, tape.gathered(sums), tape.gathered(sums + 1)});
  const Value back =
      tape.add(node_of({"batch_norm_gradient", shapes, backward}, inputs, node.attributes), 3);
  tape.pass(x, back);
  tape.learn({Gradient::Kind::whole, node.inputs[norm_scale], back + 1});
  tape.learn({Gradient::Kind::whole, node.inputs[norm_shift], back + 2});
  if (!is_of_batch) return;
  tape.learn({Gradient::Kind::mean, node.inputs[5], node.inputs[norm_mean]});
  tape.learn({Gradient::Kind::mean, node.inputs[6], node.inputs[7]});
}

Node layer_mean(const Call& call) {
  Shape axes;
  const int rank = call.floats(0).rank();
  for (Index axis = Call::axis(call.node->integer("axis", -1), rank); axis < rank; ++axis)
    axes.push_back(axis);
  return {"ReduceMean", {}, {{"axes", axes}}};
}

void layer_norm_shapes(Call& call) {
  Shape figures = call.in(0).shape;
  for (const Index axis : layer_mean(call).get("axes", Shape()))
    figures[narrow<std::size_t>(axis)] = 1;
  call.floats(1).broadcast_to(call.in(0).shape);
  if (call.has(2)) call.floats(2).broadcast_to(call.in(0).shape);
  like_input(call);
  for (std::size_t place = 1; place < std::min<std::size_t>(call.node->outputs.size(), 3); ++place)
    call.give(Type::float32, figures);
}

void layer_norm(Call& call) {
  const Tensor mean = evaluate(layer_mean(call), {call.in(0)});
  const Tensor offsets = evaluate({"Sub"}, {call.in(0), mean});
  const Tensor inverse = evaluate(layer_mean(call), {evaluate({"Mul"}, {offsets, offsets})});
  for (float& value : inverse.values())
    value = static_cast<float>(inverse_deviation(*call.node, value));
  map_floats(
      call.out(), [](float offset, float factor, float scale) { return offset * factor * scale; },
      offsets, inverse, call.in(1));
  if (call.has(2)) map_floats(call.out(), std::plus(), call.out(), call.in(2));
  for (std::size_t place = 1; place < call.outputs.size(); ++place)
    copy(place == 1 ? mean : inverse, call.outputs[place]);
}

}  // namespace

Value add_channel_sums(Tape& tape, Value values, Value factors) {
  const auto shapes = [](Call& call) {
    for (std::size_t place = 0; place < 2 && call.has(place); ++place) {
      call.arrange(place, channels_last(call.in(0).rank()));
      call.give(Type::float32, {count_groups(call, call.in(0)), call.in(0).shape[1]});
    }
  };
  const auto tuned = [](Call& call) {
    const Index group = call.node->integer("_group");
    for (const Tensor& output : call.outputs) std::ranges::fill(output.values(), 0.F);
    const auto sum = [&](std::size_t item, int /*thread*/) {
      const auto at = static_cast<Index>(item);
      const Range samples = Range{at * group, (at + 1) * group}.within({0, call.in(0).shape[0]});
      sum_channels(rows_of_channels(call.in(0).part(0, samples)),
                   call.has(1) ? call.in(1).part(0, samples).as<float>() : nullptr,
                   &call.out().matrix()(at, 0), &call.outputs.back().matrix()(at, 0));
    };
    in_parallel(narrow<std::size_t>(call.out().shape[0]), sum,
                repays_threads(call.in(0).count(), 32768));
  };
  return tape.add(node_of({.name = "channel_sums", .shapes = shapes, .tuned = tuned},
                          {values, factors}, {{"_group", tape.batch.group}}),
                  factors == left_out ? 1 : 2);
}

Tensor constant_normalization(const Graph& graph, const Node& node) {
  if (node.op != "BatchNormalization" || node.integer("training_mode") != 0) return {};
  std::vector<Tensor> inputs(1);
  for (const Value input : std::span(node.inputs).subspan(1, 4)) {
    if (!graph.is_constant(input)) return {};
    inputs.push_back(graph.values[input]);
  }
  return normalization_factors(node, inputs);
}

std::vector<Operator> normalizations() {
  return {{.name = "BatchNormalization",
           .shapes = batch_norm_shapes,
           .plain = plain_batch_norm,
           .tuned = tuned_batch_norm,
           .absorb = Clamp::absorb,
           .rehearse = rehearse_batch_norm,
           .gradient = batch_norm_gradient},
          {"LayerNormalization", layer_norm_shapes, layer_norm}};
}

}  // namespace starling::nn
