#include "compute/graphs.hpp"

namespace starling::nn {
namespace {

/// A graph of one node, whose first input is the graph's.
Graph graph_around(const Shape& shape, Node node, const std::vector<Tensor>& constants = {}) {
  Graph graph;
  node.inputs = {graph.add_input(Tensor::described(Type::float32, shape))};
  for (const Tensor& constant : constants)
    node.inputs.push_back(constant ? graph.add_value(constant) : left_out);
  graph.outputs = {graph.add(std::move(node))};
  return graph;
}

TEST(Planning, PaddingThatShiftsTheSamplesMixesThem) {
  const auto padded_by = [](const Shape& pads) {
    return graph_around({1, 4}, {"Pad"}, {Tensor::integers(pads)});
  };
  EXPECT_TRUE(keeps_samples_apart(padded_by({0, -1, 0, 2})));
  EXPECT_FALSE(keeps_samples_apart(padded_by({1, 0, -1, 0})));
}

TEST(Planning, GatheringMixesSamplesUnlessItIsFromATable) {
  for (const bool from_table : {true, false}) {
    Graph graph = graph_around({1}, {"Cast", {}, {{"to", Index{7}}}});
    const Value table = graph.add_value(Tensor::zeros(Type::float32, {5}));
    graph.outputs = {
        graph.add({"Gather", {from_table ? table : graph.inputs[0], graph.outputs[0]}})};
    EXPECT_EQ(keeps_samples_apart(graph), from_table);
  }
}

TEST(Planning, AWordThatOnnxDoesNotHaveIsRefused) {
  const auto refusal_of = [](Graph graph) -> std::string {
    try {
      infer(graph);
    } catch (const InputError& error) {
      return error.what();
    }
    return "";
  };
  const auto pooling = [](const std::string& padding) {
    return graph_around({1, 1, 5},
                        {"MaxPool", {}, {{"kernel_shape", Shape{2}}, {"auto_pad", padding}}});
  };
  for (const char* known : {"", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})
    EXPECT_EQ(refusal_of(pooling(known)), "");
  EXPECT_THAT(refusal_of(pooling("same_upper")), testing::HasSubstr("auto_pad"));
  for (const char* attribute : {"nearest_mode", "keep_aspect_ratio_policy"}) {
    const Node resize{"Resize", {}, {{attribute, std::string("other")}}};
    EXPECT_THAT(refusal_of(graph_around({4}, resize, {{}, {}, Tensor::integers({6})})),
                testing::HasSubstr(attribute));
  }
}

}  // namespace
}  // namespace starling::nn
