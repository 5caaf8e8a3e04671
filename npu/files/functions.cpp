#include "files/functions.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "color/kernels.hpp"

namespace starling::npu {
namespace {

using Body = std::function<void(const Firing&)>;

enum class Name {
  copy,
  add,
  multiply,
  scale,
  sum,
  matmul,
  threshold,
  gray_threshold,
  rgba2hue,
  in_range,
  gray2rgba,
  bitwise_or,
  bitwise_and
};

struct Function {
  std::string_view name;
  /// The sizes of its input blocks and then of its output block, in proportion.
  std::vector<Index> sizes;
  std::vector<double> parameters;
  Index unit = 1;  ///< The bytes of what it works on, where `type` does not say.
};

const std::array<Function, 13> functions{{
    {"copy", {1, 1}},
    {"add", {1, 1, 1}},
    {"multiply", {1, 1, 1}},
    {"scale", {1, 1}, {1, 0}},
    {"sum", {1, 1}},
    {"matmul", {1, 1, 1}},
    {"threshold", {1, 1}, {127, 127, 127, 0, 0}, 4},
    {"gray_threshold", {1, 1}, {127, 0}},
    {"rgba2hue", {4, 1}},
    {"in_range", {1, 1}, {0, 255}},
    {"gray2rgba", {1, 4}},
    {"or", {1, 1, 1}},
    {"and", {1, 1, 1}},
}};

/// Whole numbers wrap, as they do on the hardware.
template <class Number>
Number number_of(double value) {
  if constexpr (std::integral<Number>) return static_cast<Number>(std::llrint(value));
  return static_cast<Number>(value);
}

template <class Number>
void multiply_add(const Firing& firing, const std::array<Index, 3>& shape) {
  const auto [m, k, n] = shape;
  const View a(firing.input<Number>(0).data(), m, k);
  const View b(firing.input<Number>(1).data(), k, n);
  const View c(firing.output<Number>(0).data(), m, n);
  for (Index row = 0; row < m; ++row) {
    for (Index step = 0; step < k; ++step) {
      for (Index column = 0; column < n; ++column) {
        c(row, column) = static_cast<Number>(c(row, column) + a(row, step) * b(step, column));
      }
    }
  }
}

template <class Number>
Body arithmetic(Name name, Index hold, std::array<Index, 3> shape) {
  return [=](const Firing& firing) {
    const std::span<const Number> x = firing.input<Number>(0);
    const std::span<const Number> y = firing.input<Number>(firing.inputs.size() - 1);
    const std::span<Number> out = firing.output<Number>(0);
    const auto combine = [&](auto other, auto operation) {
      std::ranges::transform(x, other, out.begin(), [&](Number p, Number q) {
        return static_cast<Number>(operation(p, q));
      });
    };
    if (firing.index % hold == 0) std::ranges::fill(out, Number{});
    if (name == Name::add) combine(y, std::plus{});
    if (name == Name::multiply) combine(y, std::multiplies{});
    if (name == Name::sum) combine(out, std::plus{});
    if (name == Name::matmul) multiply_add<Number>(firing, shape);
    if (name != Name::scale) return;
    const auto factor = number_of<Number>(firing.parameters[0]);
    const auto offset = number_of<Number>(firing.parameters[1]);
    combine(x, [=](Number p, Number) { return p * factor + offset; });
  };
}

/// The parameters of a threshold are its levels and then its type. A launch may change them.
Body checking_rule(const std::string& kernel, Body body) {
  return [kernel, body = std::move(body)](const Firing& firing) {
    const double type = firing.parameters.back();
    if (type < 0 || type > 4 || type != std::floor(type)) {
      throw InputError(
          fmt::format("kernel '{}' takes a type of 0, 1, 2, 3 or 4 as its last parameter, not {}",
                      kernel, type));
    }
    for (const double level : firing.parameters.first(firing.parameters.size() - 1)) {
      if (level >= 0 && level <= 255) continue;
      throw InputError(
          fmt::format("kernel '{}' takes thresholds from 0 to 255, not {}", kernel, level));
    }
    body(firing);
  };
}

/// Its parameters are the four channels' thresholds, and the type.
void threshold_rgba(const Firing& firing) {
  std::array<double, 12> rules{};
  for (std::size_t channel = 0; channel < 4; ++channel) {
    std::ranges::copy(std::array{firing.parameters[4], firing.parameters[channel], 255.0},
                      &rules[3 * channel]);
  }
  threshold<std::uint8_t>(firing, rules);
}

void threshold_gray(const Firing& firing) {
  threshold<std::uint8_t>(firing, std::array{firing.parameters[1], firing.parameters[0], 255.0});
}

void in_range(const Firing& firing) {
  std::ranges::transform(firing.input<std::uint8_t>(0), firing.outputs[0].begin(), [&](double x) {
    return firing.parameters[0] <= x && x <= firing.parameters[1] ? std::byte{255} : std::byte{};
  });
}

void copy_block(const Firing& firing) {
  std::ranges::copy(firing.inputs[0], firing.outputs[0].begin());
}

/// What a kernel's table says besides its function.
struct Call {
  Name name{};
  std::size_t type = 0;  // fp32, int32 or uint8
  std::array<Index, 3> shape{};
  std::vector<Index> blocks;

  const Function& function() const { return functions[static_cast<std::size_t>(name)]; }
  bool is_arithmetic() const { return name >= Name::add && name <= Name::matmul; }
  Index number_bytes() const { return type == 2 ? 1 : 4; }
};

Call call_of(const Kernel& kernel, const Value& table, const Graph& graph) {
  std::vector<std::string_view> names;
  names.reserve(functions.size());
  for (const Function& function : functions) names.push_back(function.name);
  Call call{static_cast<Name>(table.at("function").choice(names))};
  if (const Value* type = table.find("type")) {
    if (!call.is_arithmetic()) type->fail("does not apply to this function, which works on bytes");
    call.type = type->choice({"fp32", "int32", "uint8"});
  }
  if (call.name == Name::matmul) {
    const std::span<const Value> sides = table.at("shape").list();
    if (sides.size() != 3) table.at("shape").fail("must be [m, k, n]");
    for (std::size_t side = 0; side < 3; ++side) call.shape[side] = sides[side].integer(1, 4096);
  } else if (const Value* shape = table.find("shape")) {
    shape->fail("applies only to matmul");
  }
  for (const auto* ports : {&kernel.inputs, &kernel.outputs}) {
    for (const Port& port : *ports)
      call.blocks.push_back(graph.fifos[std::size_t(port.fifo)].block);
  }
  return call;
}

void check_blocks(const Call& call, const Kernel& kernel, const Value& table) {
  std::vector<Index> sizes = call.function().sizes;
  if (kernel.outputs.size() != 1 || call.blocks.size() != sizes.size()) {
    table.at("function")
        .fail(fmt::format("{} takes {} and one output", call.function().name,
                          sizes.size() == 2 ? "one input" : "two inputs"));
  }
  const Index unit = call.is_arithmetic() ? call.number_bytes() : call.function().unit;
  Index scale = round_up(divide_up(call.blocks[0], sizes[0]), unit);
  if (const auto [m, k, n] = call.shape; call.name == Name::matmul) {
    sizes = {m * k, k * n, m * n};
    scale = unit;
  }
  for (std::size_t port = 0; port < sizes.size(); ++port) {
    if (call.blocks[port] == sizes[port] * scale) continue;
    table.at("function")
        .fail(fmt::format("{} needs blocks of {} bytes for its {}, not {}", call.function().name,
                          sizes[port] * scale,
                          port + 1 == sizes.size() ? "output"
                          : port == 0              ? "first input"
                                                   : "second input",
                          call.blocks[port]));
  }
}

Body body_of(const Call& call, const Kernel& kernel) {
  const Index hold = kernel.outputs[0].hold;
  if (call.is_arithmetic()) {
    return (call.type == 0   ? arithmetic<float>
            : call.type == 1 ? arithmetic<std::uint32_t>
                             : arithmetic<std::uint8_t>)(call.name, hold, call.shape);
  }
  if (call.name == Name::threshold) return checking_rule(kernel.name, threshold_rgba);
  if (call.name == Name::gray_threshold) return checking_rule(kernel.name, threshold_gray);
  if (call.name == Name::rgba2hue) return hue;
  if (call.name == Name::in_range) return in_range;
  if (call.name == Name::gray2rgba) return grey_to_color;
  if (call.name == Name::bitwise_or) return bitwise_or;
  return call.name == Name::bitwise_and ? bitwise_and : copy_block;
}

double cycles_of(const Call& call, const Value& table, const Chip& chip) {
  if (call.name != Name::matmul) {
    const Index effort = call.name == Name::rgba2hue ? hue_effort : 1;
    return vector_cycles(vector_kind(chip), effort * call.blocks.back());
  }
  const std::string type = std::array{"fp32", "int32", "int8"}[call.type];
  for (const TileKind& kind : chip.kinds) {
    if (!kind.arithmetic.contains(type)) continue;
    const auto [rate, m, k, n] = kind.arithmetic.at(type);
    return static_cast<double>(round_up(call.shape[0], m) * round_up(call.shape[1], k) *
                               round_up(call.shape[2], n)) /
           rate;
  }
  table.fail(fmt::format("must state its cycles, as {} has no {} matrix unit", chip.name, type));
}

}  // namespace

void give_function(Kernel& kernel, const Value& table, const Graph& graph, const Chip& chip) {
  const Call call = call_of(kernel, table, graph);
  check_blocks(call, kernel, table);
  const std::vector<double>& defaults = call.function().parameters;
  if (table.find("parameters") == nullptr) kernel.parameters = defaults;
  if (kernel.parameters.size() != defaults.size()) {
    table.at("parameters")
        .fail(fmt::format("must be {} numbers for {}", defaults.size(), call.function().name));
  }
  kernel.body = body_of(call, kernel);
  if (table.find("cycles") == nullptr) kernel.cycles = cycles_of(call, table, chip);
}

}  // namespace starling::npu
