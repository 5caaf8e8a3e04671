#include "dnn/layers.hpp"

#include <fmt/format.h>

#include <cmath>
#include <ranges>

#include <starling/options.hpp>
#include <starling/random.hpp>
#include <starling/text.hpp>

#include "dnn/batches.hpp"

namespace starling::dnn {
namespace {

using nn::Shape;
using nn::Value;

constexpr Index widest_layer = Index{1} << 20;

/// The operators of ONNX. SiLU is the input times its sigmoid.
const std::map<std::string, std::string> activation_operators{
    {"relu", "Relu"},        {"leaky-relu", "LeakyRelu"}, {"elu", "Elu"},         {"gelu", "Gelu"},
    {"silu", "Sigmoid"},     {"hardswish", "HardSwish"},  {"sigmoid", "Sigmoid"}, {"tanh", "Tanh"},
    {"softplus", "Softplus"}};

/// One entry of `--layers`, such as `conv64:stride2`.
struct Layer {
  std::string kind;  // empty for a dense layer
  double amount = 0;
  std::map<std::string, Index> settings;

  Index width() const { return static_cast<Index>(amount); }
  Index setting(const char* name, Index otherwise) const {
    return settings.contains(name) ? settings.at(name) : otherwise;
  }
};

/// Such as "conv" and "32".
std::pair<std::string, std::string> word_and_number(std::string_view text) {
  const std::size_t cut =
      std::min(text.find_first_not_of("abcdefghijklmnopqrstuvwxyz"), text.size());
  return {std::string(text.substr(0, cut)), std::string(text.substr(cut))};
}

Index parse_size(const std::string& text, Index most) {
  const Index size = text.empty() ? 0 : parse_integer(text);
  if (size < 1 || size > most)
    throw InputError(
        fmt::format("give each layer a size from 1 to {}, as in conv32,pool,128", most));
  return size;
}

Layer parse_layer(std::string_view text) {
  static const std::map<std::string, std::vector<std::string>> settings_of{
      {"", {}},
      {"conv", {"size", "stride", "groups"}},
      {"depthwise", {"size", "stride"}},
      {"res", {"stride"}},
      {"pool", {}},
      {"avgpool", {}},
      {"global", {}},
      {"norm", {}},
      {"drop", {}}};
  const std::vector<std::string_view> parts = split(text, ":");
  const auto [kind, number] = word_and_number(parts[0]);
  const bool has_width = kind.empty() || kind == "conv" || kind == "res";
  if (!settings_of.contains(kind) || (!has_width && kind != "drop" && !number.empty())) {
    throw InputError(
        fmt::format("{:.40} is no layer; use a width, convN, depthwise, resN, pool, avgpool, "
                    "global, norm or dropP",
                    text));
  }
  Layer layer{kind};
  if (has_width) layer.amount = static_cast<double>(parse_size(number, widest_layer));
  if (kind == "drop") layer.amount = number.empty() ? 0.5 : parse_real(number);
  if (kind == "drop" && (layer.amount < 0 || layer.amount >= 1))
    throw InputError("drop takes a share below 1, as in drop0.3");
  for (const std::string_view part : std::span(parts).subspan(1)) {
    const auto [name, value] = word_and_number(part);
    if (std::ranges::count(settings_of.at(kind), name) == 0)
      throw InputError(fmt::format("{:.40} has no setting {:.20}", parts[0], name));
    layer.settings[name] = parse_size(value, name == "groups" ? widest_layer : 31);
  }
  if (layer.setting("size", 3) % 2 == 0) throw InputError("a convolution's size must be odd");
  return layer;
}

std::vector<Layer> layers_in(const std::string& text) {
  std::vector<Layer> layers;
  if (text == "none") return layers;
  for (const std::string_view piece : split(text, ",")) layers.push_back(parse_layer(piece));
  if (std::ssize(layers) >= most_layers)
    throw InputError(fmt::format("give from 1 to {} layers, or none", most_layers - 1));
  return layers;
}

/// Adds layers to a graph, and counts the modules as `nn.Sequential` would.
class NetworkBuilder {
 public:
  NetworkBuilder(const std::string& activation, const Shape& input, const Supply& supply)
      : activation_(activation), supply_(supply), shape_(input) {
    Shape batch = input;
    batch.insert(batch.begin(), -1);
    last_ = graph.add_input({nn::Type::float32, batch}, "input");
    if (activation == "gelu") graph.opset = 20;
  }

  void add(const Layer& layer, bool is_normalized) {
    if (layer.kind != "norm") activate();
    const std::string& kind = layer.kind;
    if (kind.empty()) return dense(layer.width(), false);
    if (kind == "norm") return normalize(module());
    if (kind == "drop")
      return append({"Dropout", {last_}, {{"ratio", static_cast<float>(layer.amount)}}}, module());
    if (shape_.size() != 3)
      throw InputError(kind + " needs an image, so it cannot follow a dense layer");
    if (kind == "res") return residual(layer.width(), layer.setting("stride", 1));
    if (kind != "conv" && kind != "depthwise") return pool(kind);
    const bool is_depthwise = kind == "depthwise";
    convolve(module(), is_depthwise ? shape_[0] : layer.width(), layer.setting("size", 3),
             layer.setting("stride", 1), is_depthwise ? shape_[0] : layer.setting("groups", 1),
             !is_normalized);
    awaits_activation_ = true;
  }

  void finish(Index outputs) {
    activate();
    dense(outputs, true);
    graph.outputs = {last_};
    graph.names[last_] = "output";
  }

  nn::Graph graph;

 private:
  std::string module() { return std::to_string(modules_++); }
  Value tensor(const Need& need) { return graph.add_value(supply_(need), need.name); }
  void append(nn::Node node, const std::string& name) {
    node.name = name;
    last_ = graph.add(std::move(node));
  }

  void activate(std::string name = "") {
    if (!std::exchange(awaits_activation_, false)) return;
    if (name.empty()) name = module();
    const Value input = last_;
    append({activation_operators.at(activation_), {last_}}, name);
    if (activation_ == "silu") append({"Mul", {input, last_}}, name + ".gate");
  }

  /// He's weights keep the activations' size through any depth of ReLUs, and LeCun's do for tanh.
  double hidden_gain() const { return activation_ == "tanh" || activation_ == "sigmoid" ? 3 : 6; }

  // The first and the last layer start smaller, so that the first guesses are near even.
  void dense(Index neurons, bool is_last) {
    const double gain = is_last || modules_ == 0 ? 1 : hidden_gain();
    if (shape_.size() > 1) append({"Flatten", {last_}}, module());
    const std::string name = module();
    const Value weights = tensor({name + ".weight", {neurons, nn::count_of(shape_)}, 0, gain});
    append({"Gemm", {last_, weights, tensor({name + ".bias", {neurons}})}, {{"transB", Index{1}}}},
           name);
    shape_ = {neurons};
    awaits_activation_ = !is_last;
  }

  void convolve(const std::string& name, Index channels, Index size, Index stride, Index groups,
                bool has_bias) {
    if (shape_[0] % groups != 0 || channels % groups != 0) {
      throw InputError(
          fmt::format("{} groups do not divide {} channels into {}", groups, shape_[0], channels));
    }
    nn::Node node{
        "Conv",
        {last_,
         tensor({name + ".weight", {channels, shape_[0] / groups, size, size}, 0, hidden_gain()})},
        {{"kernel_shape", Shape(2, size)},
         {"pads", Shape(4, size / 2)},
         {"strides", Shape(2, stride)},
         {"group", groups}}};
    if (has_bias) node.inputs.push_back(tensor({name + ".bias", {channels}}));
    append(std::move(node), name);
    shape_ = {channels, divide_up(shape_[1], stride), divide_up(shape_[2], stride)};
  }

  void normalize(const std::string& name) {
    const Shape channels{shape_[0]};
    append({"BatchNormalization",
            {last_, tensor({name + ".weight", channels, 1}), tensor({name + ".bias", channels}),
             tensor({name + ".running_mean", channels}),
             tensor({name + ".running_var", channels, 1})}},
           name);
  }

  void pool(const std::string& kind) {
    if (kind == "global") {
      shape_ = {shape_[0], 1, 1};
      return append({"GlobalAveragePool", {last_}}, module());
    }
    if (std::min(shape_[1], shape_[2]) < 2)
      throw InputError("the images are too small for so many pools");
    append({kind == "pool" ? "MaxPool" : "AveragePool",
            {last_},
            {{"kernel_shape", Shape(2, 2)}, {"strides", Shape(2, 2)}}},
           module());
    shape_ = {shape_[0], shape_[1] / 2, shape_[2] / 2};
  }

  /// The basic block of ResNet, with torchvision's names.
  void residual(Index channels, Index stride) {
    const std::string name = module();
    const auto normalized = [&](const char* conv, const char* norm, Index size, Index step) {
      convolve(name + conv, channels, size, step, 1, false);
      normalize(name + norm);
    };
    const Shape input_shape = shape_;
    const Value input = last_;
    normalized(".conv1", ".bn1", 3, stride);
    awaits_activation_ = true;
    activate(name + ".act1");
    normalized(".conv2", ".bn2", 3, 1);
    const Value branch = std::exchange(last_, input);
    if (shape_ != input_shape) {
      shape_ = input_shape;
      normalized(".downsample.0", ".downsample.1", 1, stride);
    }
    append({"Add", {branch, last_}}, name);
    awaits_activation_ = true;
    activate(name + ".act2");
  }

  const std::string& activation_;
  const Supply& supply_;
  Shape shape_;  // of a sample of `last_`
  Value last_ = nn::left_out;
  Index modules_ = 0;
  bool awaits_activation_ = false;
};

}  // namespace

std::optional<Shape> Architecture::dense_widths() const {
  if (layers.empty()) return std::nullopt;
  Shape widths;
  for (const Layer& layer : layers_in(layers)) {
    if (!layer.kind.empty()) return std::nullopt;
    widths.push_back(layer.width());
  }
  return widths;
}

bool Architecture::takes_images() const {
  return layers == "cnn" || std::ranges::any_of(layers_in(layers), [](const Layer& layer) {
           return !layer.kind.empty() && layer.kind != "norm" && layer.kind != "drop";
         });
}

std::vector<std::string> activation_names() {
  const auto names = std::views::keys(activation_operators);
  return {names.begin(), names.end()};
}

std::string parse_layers(const std::string& text) {
  std::string usual = lower_case(replaced(text, " ", ""));
  if (usual == "0") return "none";
  if (usual != "cnn") layers_in(usual);
  return usual;
}

// The channels double as the image halves, until it is under eight pixels high.
std::string standard_cnn(Index side) {
  std::string layers = side < 8 ? "conv32,norm," : "conv32,norm,pool,";
  for (Index channels = 64; (side /= 2) >= 8; channels = std::min<Index>(2 * channels, 128)) {
    layers += fmt::format("conv{0},norm,conv{0},norm,pool,", channels);
  }
  return layers + "drop0.25,128,norm,drop0.25";
}

Supply initial_weights(std::uint64_t seed) {
  return [seed, stream = Index{0}](const Need& need) mutable {
    nn::Tensor tensor = nn::Tensor::zeros(nn::Type::float32, need.shape);
    std::ranges::fill(tensor.values(), need.value);
    if (need.gain == 0) return tensor;
    const View<float> rows(tensor.as<float>(), need.shape[0], tensor.count() / need.shape[0]);
    const double bound = std::sqrt(need.gain / static_cast<double>(rows.columns()));
    for (Index row = 0; row < rows.rows(); ++row) {
      Random random(seed, stream_of(Stream::weights, stream++));
      for (float& weight : rows.row(row))
        weight = static_cast<float>(random.uniform(-bound, bound));
    }
    return tensor;
  };
}

nn::Graph build_network(const Architecture& architecture, const Shape& input, Index outputs,
                        const Supply& supply) {
  if (!activation_operators.contains(architecture.activation))
    throw InputError("its activation is not known");
  const std::vector<Layer> layers = layers_in(architecture.layers);
  NetworkBuilder builder(architecture.activation, input, supply);
  for (std::size_t at = 0; at < layers.size(); ++at) {
    builder.add(layers[at], at + 1 < layers.size() && layers[at + 1].kind == "norm");
  }
  builder.finish(outputs);
  return std::move(builder.graph);
}

}  // namespace starling::dnn
