// MaxPool and AveragePool.
#include <cmath>
#include <numeric>

#include "nn/elements.hpp"
#include "nn/kernels.hpp"

namespace starling::nn {
namespace {

Window pool_window(const Call& call) {
  return {*call.node, call.in(0).shape, call.node->get("kernel_shape", Shape())};
}

/// How many taps of the window at a place count towards its mean.
Index counted_taps(const Node& node, const Window::Axis& axis, Index place) {
  const Range counted = node.integer("count_include_pad") != 0
                            ? Range{-axis.before, axis.in + axis.after}
                            : Range{0, axis.in};
  Index taps = 0;
  for (Index tap = 0; tap < axis.kernel; ++tap) {
    taps += counted.contains(place * axis.stride + tap * axis.dilation - axis.before) ? 1 : 0;
  }
  return taps;
}

Pooling pooling_of(const Call& call, bool is_mean, const Tensor& y) {
  const Tensor& x = call.in(0);
  Pooling work{pool_window(call), x.shape[0], x.shape[1], {}, x.as<float>(), y.as<float>()};
  if (is_mean) work.divisors = {1};
  for (const Window::Axis& axis : work.window.axes) {
    for (const float outer : std::exchange(work.divisors, {})) {
      for (Index place = 0; place < axis.out; ++place) {
        work.divisors.push_back(outer * static_cast<float>(counted_taps(*call.node, axis, place)));
      }
    }
  }
  return work;
}

void pool_shapes(Call& call) {
  const Tensor x = call.node->op == "MaxPool" ? call.in(0) : call.floats(0);
  const Window window = pool_window(call);
  const Shape shape = window.shape(x.shape[0], x.shape[1], &Window::Axis::out);
  call.arrange(0, channels_last(x.rank()));
  call.give(x.type, shape, channels_last(x.rank()));
  if (call.node->outputs.size() > 1 && call.node->op == "MaxPool") call.give(Type::int64, shape);
}

/// The second output has each maximum's place in the flattened input.
void plain_max_pool(Call& call) {
  const Tensor& x = call.in(0);
  const Window window = pool_window(call);
  Order order = Tensor::described(x.type, Shape(x.rank(), 2)).order();
  if (call.node->integer("storage_order") != 0) std::reverse(order.begin() + 2, order.end());
  const Shape strides = Tensor::described(x.type, x.shape, order).strides;
  for_each_index(call.out().shape, [&](const Shape& at) {
    double most = -HUGE_VAL;
    Index place = -1;
    window.for_each_tap(at, [&](Shape& input, Shape& /*tap*/) {
      const double value = load_real(x.type, x.address(input));
      if (value <= most || std::isnan(most)) return;
      most = value;
      place = std::inner_product(input.begin(), input.end(), strides.begin(), Index{0});
    });
    if (x.type == Type::float32) {
      call.out()[at] = static_cast<float>(most);
    } else {
      store_integer(x.type, place < 0 ? 0 : std::llround(most), call.out().address(at));
    }
    if (call.outputs.size() > 1) store_integer(Type::int64, place, call.outputs[1].address(at));
  });
}

void tuned_max_pool(Call& call) {
  if (call.outputs.size() > 1 || call.out().type != Type::float32) return plain_max_pool(call);
  pool(pooling_of(call, false, call.out()));
}

void plain_average_pool(Call& call) {
  const Window window = pool_window(call);
  for_each_index(call.out().shape, [&](const Shape& at) {
    double mean = 0;
    window.for_each_tap(at, [&](Shape& input, Shape& /*tap*/) { mean += call.in(0)[input]; });
    for (int i = 0; i < window.rank; ++i) {
      mean /= static_cast<double>(
          counted_taps(*call.node, window.axes[3 - window.rank + i], at[i + 2]));
    }
    call.out()[at] = static_cast<float>(mean);
  });
}

void tuned_average_pool(Call& call) {
  pool(pooling_of(call, true, call.out()));
}

void pool_gradient(Tape& tape, const Node& node, Value error) {
  const bool is_mean = node.op == "AveragePool";
  const auto shapes = [](Call& call) {
    const Order order = channels_last(call.in(0).rank());
    for (const std::size_t place : {0, 1, 2}) call.arrange(place, order);
    call.give(Type::float32, call.in(0).shape, order);
  };
  const auto tuned = [=](Call& call) {
    pool_back(pooling_of(call, is_mean, call.in(1)), call.in(2).as<float>(), call.out().as<float>(),
              call.node->has("_rectified"));
  };
  const auto absorb = [=](Graph& /*graph*/, Node& self, const Node& next) {
    return !is_mean && relu_behind(self, next) == self.inputs[0] &&
           self.attributes.emplace("_rectified", Index{1}).second;
  };
  tape.pass(node.inputs[0],
            tape.add(node_of(
                {.name = "pool_gradient", .shapes = shapes, .tuned = tuned, .absorb = absorb},
                {node.inputs[0], node.outputs[0], error}, node.attributes)));
}

}  // namespace

std::vector<Operator> pools() {
  return {{.name = "MaxPool",
           .shapes = pool_shapes,
           .plain = plain_max_pool,
           .tuned = tuned_max_pool,
           .gradient = pool_gradient},
          {.name = "AveragePool",
           .shapes = pool_shapes,
           .plain = plain_average_pool,
           .tuned = tuned_average_pool,
           .gradient = pool_gradient}};
}

}  // namespace starling::nn
