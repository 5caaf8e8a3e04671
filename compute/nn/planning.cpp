#include "nn/planning.hpp"

#include <fmt/core.h>

#include <starling/nn/program.hpp>

namespace starling::nn {
namespace {

std::vector<Tensor> inputs_of(const Graph& graph, const Node& node) {
  std::vector<Tensor> inputs;
  inputs.reserve(node.inputs.size());
  for (const Value input : node.inputs) {
    inputs.push_back(input == left_out ? Tensor() : graph.values[input]);
  }
  return inputs;
}

/// Fuses a graph in one pass, in which each node meets the makers of its inputs.
class Fuser {
 public:
  explicit Fuser(Graph& graph) : graph_(graph), uses_(graph.count_uses()) {}

  void run() {
    for (Node& next : std::exchange(graph_.nodes, {})) {
      if (!std::ranges::any_of(next.inputs, [&](Value input) { return join(input, next); })) {
        place(std::move(next));
      }
    }
    std::erase_if(graph_.nodes, [](const Node& node) { return node.op.empty(); });
  }

 private:
  void place(Node node) {
    if (node.outputs.empty()) last_effect_ = graph_.nodes.size();
    for (const Value made : node.outputs) makers_[made] = graph_.nodes.size();
    graph_.nodes.push_back(std::move(node));
  }

  bool join(Value link, const Node& next) {
    const auto maker = makers_.find(link);
    if (maker == makers_.end() || uses_[link] != 1 || next.outputs.size() != 1) return false;
    const std::size_t at = maker->second;
    // The fused node has to wait for all its inputs, and a parameter may change meanwhile.
    const bool moves = std::ranges::any_of(
        next.inputs, [&](Value input) { return makers_.contains(input) && makers_[input] > at; });
    Node& node = graph_.nodes[at];
    const Operator& op = operator_of(node);
    if (!op.absorb || node.outputs.size() != 1 || (moves && last_effect_ > at)) return false;
    const std::vector<Value> before = node.inputs;
    if (!op.absorb(graph_, node, next)) return false;
    node.outputs = next.outputs;
    release_replaced(before, node.inputs);
    makers_[node.outputs[0]] = at;
    if (moves) place(std::exchange(node, {}));
    return true;
  }

  /// So that a large model is never held twice.
  void release_replaced(const std::vector<Value>& before, const std::vector<Value>& after) {
    uses_.resize(graph_.values.size(), 1);
    for (const Value value : before) {
      if (graph_.is_constant(value) && std::ranges::count(after, value) == 0 &&
          --uses_[value] == 0) {
        graph_.values[value] = {};
      }
    }
  }

  Graph& graph_;
  std::vector<int> uses_;
  std::map<Value, std::size_t> makers_;
  std::size_t last_effect_ = 0;
};

/// Makes the bytes that pass only between operators on integers int8, which those read in place.
void keep_levels_signed(Graph& graph) {
  std::vector<int> other_uses = graph.count_uses();
  for (const Node& node : graph.nodes) {
    if (node.op == "integer_conv" || node.op == "integer_add") --other_uses[node.inputs[0]];
    if (node.op == "integer_add") --other_uses[node.inputs[1]];
  }
  for (Node& node : graph.nodes) {
    if (node.has("_unsigned") && other_uses[node.outputs[0]] == 0)
      node.attributes.erase("_unsigned");
  }
}

}  // namespace

void blame(const Node& node, const InputError& error) {
  throw InputError(fmt::format("at its {:.40} node{}{:.80}, {}", node.op,
                               node.name.empty() ? "" : " ", node.name, error.what()));
}

Call describe(Graph& graph, const Node& node) try {
  Call call{&node, graph.opset, inputs_of(graph, node)};
  operator_of(node).shapes(call);
  Call::require(call.outputs.size() >= node.outputs.size(),
                "it has more outputs than Starling makes");
  for (std::size_t place = 0; place < node.outputs.size(); ++place) {
    graph.values[node.outputs[place]] = call.outputs[place];
  }
  return call;
} catch (const InputError& error) {
  blame(node, error);
}

void infer(Graph& graph, bool with_integers) {
  const std::vector<int> uses = graph.count_uses();
  std::map<Value, Node> dequantizers;
  std::map<Value, std::vector<Value>> sums;  // of two dequantised values
  for (Node& node : std::exchange(graph.nodes, {})) {
    // Optional outputs that nothing reads need not be made. Those of a Split decide its parts.
    while (node.outputs.size() > 1 && uses[node.outputs.back()] == 0 && node.op != "Split") {
      node.outputs.pop_back();
    }
    Call call = describe(graph, node);
    if (with_integers && node.op == "DequantizeLinear") dequantizers[node.outputs[0]] = node;
    if (dequantizers.contains(node.input(0)) && dequantizers.contains(node.input(1))) {
      if (node.op == "Add") sums[node.outputs[0]] = node.inputs;
      const Value floats = node.inputs[1];
      use_integers(graph, node, dequantizers[node.inputs[0]], dequantizers[floats]);
      if (node.inputs[1] != floats && uses[floats] == 1) graph.values[floats] = {};
      call = describe(graph, node);
    }
    if (node.op == "QuantizeLinear" && sums.contains(node.inputs[0])) {
      const std::vector<Value>& terms = sums[node.inputs[0]];
      add_integers(graph, node, dequantizers[terms[0]], dequantizers[terms[1]]);
      call = describe(graph, node);
    }
    const auto is_known = [&](Value input) {
      return input == left_out || graph.is_constant(input);
    };
    if (node.op != "Shape" && (node.custom || !std::ranges::all_of(node.inputs, is_known))) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    try {
      compute_now(call, inputs_of(graph, node));
    } catch (const InputError& error) {
      blame(node, error);
    }
    for (std::size_t place = 0; place < node.outputs.size(); ++place) {
      graph.values[node.outputs[place]] = call.outputs[place];
    }
  }
  graph.prune();
}

// Every value must have a row for each sample, for two and for three of them. A few operators mix
// rows and keep their number.
bool keeps_samples_apart(const Graph& graph) try {
  std::array<Graph, 2> both{graph, graph};
  for (Index count = 2; Graph & each : both) {
    Tensor& input = each.values[each.inputs[0]];
    input.shape.at(0) = count++;
    input = Tensor::described(input.type, input.shape);
    infer(each);
  }
  const Graph& two = both[0];
  return !two.is_constant(two.outputs[0]) && std::ranges::all_of(two.nodes, [&](const Node& node) {
    const Call call = describe(both[0], node);
    Shape shape = call.out().shape;
    if (shape.empty() || shape[0]++ != 2 || shape != both[1].values[node.outputs[0]].shape)
      return false;
    if (node.op.ends_with("Softmax") || node.op == "LayerNormalization") {
      return Call::axis(node.integer("axis", -1), call.out().rank()) != 0;
    }
    if (node.op == "Slice")
      return std::ranges::all_of(call.integers(4).value_or(Shape()),
                                 [](Index step) { return step > 0; });
    // Cutting axis 0 at one end and padding it at the other shifts the samples along.
    if (node.op == "Pad") {
      const Shape pads = call.integers(1, "pads").value_or(Shape{0});
      if (!call.has(3)) return pads[0] == 0;
      return std::ranges::all_of(pads, [](Index pad) { return pad >= 0; });
    }
    if (node.op == "Gather" && !two.is_constant(node.inputs[0])) {
      return Call::axis(node.integer("axis"), call.in(0).rank()) != 0;
    }
    return node.integer("training_mode") == 0;
  });
} catch (const InputError&) {
  return false;
}

void fuse(Graph& graph) {
  Fuser(graph).run();
  graph.prune();
  keep_levels_signed(graph);
}

}  // namespace starling::nn
