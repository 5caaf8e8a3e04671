// The Add of an eight-bit model, from bytes to bytes.
#include <cmath>

#include "nn/kernels.hpp"
#include "nn/operators/quantizers.hpp"
#include "nn/planning.hpp"

namespace starling::nn {
namespace {

Operator integer_add(const LevelSum& prepared) {
  const auto shapes = [](Call& call) {
    const Order order = call.in(0).order();
    for (const std::size_t place : {0, 1}) call.arrange(place, order);
    call.give(levels_made_by(*call.node), call.in(0).shape, order);
  };
  const auto tuned = [=](Call& call) {
    thread_local std::array<Grid<std::int8_t>, 2> memory;
    LevelSum work = prepared;
    for (const std::size_t place : {0, 1})
      work.terms[place].levels = signed_levels(call.in(place), memory[place]);
    work.is_signed = call.out().type == Type::int8;
    add_levels(work, call.out().bytes());
  };
  return {.name = "integer_add", .shapes = shapes, .tuned = tuned};
}

}  // namespace

void add_integers(const Graph& graph, Node& quantizer, const Node& first, const Node& second) {
  const std::array calls{with_constant_scales(graph, first), with_constant_scales(graph, second),
                         with_constant_scales(graph, quantizer)};
  const auto is_plain = [](const std::optional<Call>& call) {
    return call && has_one_scale(*call) && *call->in(1).as<float>() > 0;
  };
  if (!std::ranges::all_of(calls, is_plain)) return;
  const Tensor& made = graph.values[quantizer.outputs[0]];
  const auto step = [&](std::size_t place) { return double{*calls[place]->in(1).as<float>()}; };
  // The larger step gets the largest weight. Rounding the other then costs at most 0.02 of a level.
  const double unit = std::max(step(0), step(1)) / 32767;
  const double factor = std::round(unit / step(2) * 0x1p31);
  if (!(255 * unit / 2 < 0.02 * step(2)) || made.count() == 0) return;
  LevelSum work{.factor = static_cast<std::int32_t>(factor),
                .zero = signed_zero(*calls[2], made.type)};
  for (const std::size_t place : {0, 1}) {
    const Tensor& levels = calls[place]->in(0);
    if (!is_byte(levels.type) || levels.shape != made.shape) return;
    work.terms[place] = {nullptr, signed_zero(*calls[place], levels.type),
                         static_cast<std::int16_t>(std::lround(step(place) / unit))};
  }
  Node sum = node_of(integer_add(work), {first.inputs[0], second.inputs[0]});
  if (made.type == Type::uint8) sum.attributes["_unsigned"] = Index{1};
  sum.outputs = quantizer.outputs;
  sum.name = quantizer.name;
  quantizer = std::move(sum);
}

}  // namespace starling::nn
