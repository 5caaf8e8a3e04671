// Eight-bit models: QuantizeLinear and DequantizeLinear around ordinary operators.
#include "nn/operators/quantizers.hpp"

#include <cmath>

#include "nn/elements.hpp"
#include "nn/kernels.hpp"

namespace starling::nn {
namespace {

void quantizer_shapes(Call& call) {
  const bool quantizes = call.node->op == "QuantizeLinear";
  call.floats(1);
  for (const std::size_t place : {1, 2}) for_each_element(call, place);
  const Index asked = call.node->integer("output_dtype", 2);
  const Type levels = !quantizes    ? call.in(0).type
                      : call.has(2) ? call.in(2).type
                      : asked == 2  ? Type::uint8
                      : asked == 3  ? Type::int8
                                    : Type::none;
  Call::require((is_byte(levels) || (levels == Type::int32 && !quantizes)) &&
                    (!call.has(2) || call.in(2).type == levels),
                "Starling quantises only to int8 and uint8");
  if (quantizes) call.floats(0);
  call.arrange(0, call.in(0).order());
  call.give(quantizes ? levels : Type::float32, call.in(0).shape, call.in(0).order());
}

void plain_quantizer(Call& call) {
  const Tensor scales = for_each_element(call, 1);
  const Tensor zeros = for_each_element(call, 2);
  const Type type = call.out().type;
  const float least = type == Type::int8 ? -128 : 0;
  for_each_run({&call.out(), &call.in(0), &scales, &zeros}, [&](const Run& run) {
    for (std::ptrdiff_t i = 0; i < run.count; ++i) {
      const Index zero = load_integer(zeros.type, run.address(3, i));
      if (type == Type::float32) {
        run.at(0, i) = static_cast<float>(load_integer(call.in(0).type, run.address(1, i)) - zero) *
                       run.at(2, i);
        continue;
      }
      const float level = std::nearbyint(run.at(1, i) / run.at(2, i)) + static_cast<float>(zero);
      store_integer(type, std::lround(std::fmin(std::fmax(level, least), least + 255)),
                    run.address(0, i));
    }
  });
}

void tuned_quantizer(Call& call) {
  const bool quantizes = call.out().type != Type::float32;
  const Type levels = quantizes ? call.out().type : call.in(0).type;
  const Tensor scales = for_each_element(call, 1);
  const Tensor zeros = for_each_element(call, 2);
  const auto changes_along_runs = [&](const Tensor& values) {
    const Order order = call.out().order();
    const auto inner = std::find_if(order.rbegin(), order.rend(),
                                    [&](int axis) { return values.shape[axis] > 1; });
    return inner != order.rend() && values.strides[*inner] != 0;
  };
  if (!is_byte(levels) || changes_along_runs(scales) || changes_along_runs(zeros))
    return plain_quantizer(call);
  for_each_run({&call.out(), &call.in(0), &scales, &zeros}, [&](const Run& run) {
    const auto zero = static_cast<int>(load_integer(zeros.type, run.data[3]));
    const std::span floats(&run.at(quantizes ? 1 : 0, 0), static_cast<std::size_t>(run.count));
    if (quantizes)
      return quantize_bytes(floats, run.at(2, 0), zero, levels == Type::int8, run.data[0]);
    dequantize_bytes(run.data[1], run.at(2, 0), zero, levels == Type::int8, floats);
  });
}

}  // namespace

Tensor for_each_element(const Call& call, std::size_t place) {
  const Tensor& x = call.in(0);
  const Tensor values = call.has(place) ? call.in(place) : Tensor::zeros(Type::uint8, {});
  Call::require(values.rank() <= 1 && call.node->integer("block_size") == 0,
                "Starling has no scales for blocks");
  const int axis = values.count() == 1 ? 0 : Call::axis(call.node->integer("axis", 1), x.rank());
  return along_axis(values, axis, x.rank()).broadcast_to(x.shape);
}

bool has_one_scale(const Call& call) {
  return call.in(1).count() == 1 && (!call.has(2) || call.in(2).count() == 1);
}

std::optional<Call> with_constant_scales(const Graph& graph, const Node& node) {
  Call call{&node, graph.opset};
  for (const Value input : node.inputs) {
    if (!call.inputs.empty() && input != left_out && !graph.is_constant(input)) return std::nullopt;
    call.inputs.push_back(input == left_out ? Tensor() : graph.values[input]);
  }
  return call;
}

std::vector<Operator> quantizers() {
  return {{"QuantizeLinear", quantizer_shapes, plain_quantizer, tuned_quantizer},
          {"DequantizeLinear", quantizer_shapes, plain_quantizer, tuned_quantizer}};
}

}  // namespace starling::nn
