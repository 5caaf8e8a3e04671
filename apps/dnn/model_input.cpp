// What a model of images takes, and what a user says of that.
#include <fmt/format.h>

#include <starling/text.hpp>

#include "dnn/model.hpp"

namespace starling::dnn {

using nn::Shape;
using nn::Tensor;

Shape image_input(const Shape& image) {
  if (image.size() != 2 && image.size() != 3)
    throw InputError("it does not record the size of its images");
  return {image.size() == 3 ? image[2] : 1, image[0], image[1]};
}

void prepend(nn::Graph& graph, nn::Node node, Shape input_shape) {
  const nn::Value old_input = graph.inputs[0];
  graph.inputs[0] = graph.add_value({nn::Type::float32, std::move(input_shape)},
                                    std::exchange(graph.names[old_input], ""));
  node.inputs.insert(node.inputs.begin(), graph.inputs[0]);
  node.outputs = {old_input};
  graph.nodes.insert(graph.nodes.begin(), std::move(node));
}

PixelScaling PixelScaling::parse(const std::string& text) {
  if (text == "unit") return {};
  if (text == "bytes") return {{0}, {1.F / 255}};
  if (text == "signed") return {{0.5F}, {0.5F}};
  if (text == "imagenet") return {{0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}};
  const auto numbers = [](std::string_view list) {
    std::vector<float> values;
    for (const std::string_view each : split(list, ","))
      values.push_back(static_cast<float>(parse_real(each)));
    return values;
  };
  PixelScaling scaling{{}, {}};
  if (const auto halves = split(text, "/"); halves.size() == 2)
    scaling = {numbers(halves[0]), numbers(halves[1])};
  if (scaling.means.size() % 2 == 1 && scaling.means.size() <= 3 &&
      scaling.deviations.size() == scaling.means.size() &&
      std::ranges::min(scaling.deviations) > 0) {
    return scaling;
  }
  throw InputError(
      "give unit, bytes, signed, imagenet, or means and deviations such as 0.13/0.31 or "
      "0.5,0.5,0.4/0.2,0.2,0.3");
}

std::string PixelScaling::text() const {
  const std::string order = is_bgr ? ", in the order BGR" : "";
  if (means == std::vector{0.F} && deviations.size() == 1)
    return fmt::format("from 0 to {:g}{}", 1 / deviations[0], order);
  const auto list = [](const std::vector<float>& values) {
    std::string text;
    for (const float value : values) text += fmt::format("{}{:g}", text.empty() ? "" : ",", value);
    return text;
  };
  return fmt::format("from 0 to 1, less {} and divided by {}{}", list(means), list(deviations),
                     order);
}

void ModelHints::declare(Options& options) {
  options.add("activation", activation, "NAME", "What follows each hidden layer")
      .one_of(activation_names());
  const auto set_task = [this](const std::string& name) {
    task = name == "regress" ? Goal::regress : Goal::classify;
  };
  options.add_parsed("task", set_task, "TASK", "Pick a class, or estimate a number")
      .one_of({"classify", "regress"});
  const auto set_size = [this](const std::string& text) {
    size = parse_integers(text, 'x');
    if (size.size() == 1) size.push_back(size[0]);
    if (size.size() > 3 || std::ranges::min(size) < 1 || std::ranges::max(size) > 4096)
      throw InputError("give a size such as 28x28, or 32x32x3 with the channels");
  };
  options.add_parsed("size", set_size, "HxW[xC]", "The size of the images, where it is open");
  options.add_parsed(
      "normalize", [this](const std::string& text) { scaling = PixelScaling::parse(text); }, "HOW",
      "The pixels that another's model takes: unit, bytes, signed, imagenet or MEAN/STD");
  options.add_flag("bgr", is_bgr, "That model takes blue first");
}

std::string Model::adapt_to_images(const ModelHints& hints,
                                   const std::function<void(const std::string&)>& warn) {
  Shape shape = input_shape();
  const bool is_foreign = schema.shape.empty() && schema.columns.empty();
  if (input().type != nn::Type::float32)
    throw InputError("the model takes whole numbers; give it an .npy array");
  if (shape.size() == 4 && (shape[3] == 1 || shape[3] == 3) && shape[1] != 1 && shape[1] != 3 &&
      is_foreign) {
    shape = {shape[0], shape[3], shape[1], shape[2]};
    prepend(graph, {"Transpose", {}, {{"perm", Shape{0, 2, 3, 1}}}}, shape);
  }
  for (std::size_t axis = 0; axis < 2 && shape.size() == 4 && !hints.size.empty(); ++axis) {
    if (shape[axis + 2] > 0 && shape[axis + 2] != hints.size[axis])
      throw InputError("--size: the model takes " + nn::text_of(shape));
    input().shape[axis + 2] = shape[axis + 2] = hints.size[axis];
  }
  PixelScaling used = hints.scaling.value_or(scaling.value_or(PixelScaling()));
  used.is_bgr = used.is_bgr || hints.is_bgr;
  if (!is_foreign && used != PixelScaling())
    throw InputError("the model has its own scaling of pixels; leave --normalize and --bgr out");
  const bool has_colours = shape.size() == 4 && shape[1] == 3;
  if (!has_colours && (used.is_bgr || used.means.size() > 1))
    throw InputError("--normalize, --bgr: the model does not take three colours");
  if (is_foreign && shape.size() == 4 && !hints.scaling && !scaling) {
    warn(
        "the model does not record how pixels are scaled, so it gets them from 0 to 1; --normalize "
        "says otherwise, and most ImageNet models need --normalize imagenet");
  }
  const auto constant = [&](const std::vector<float>& values) {
    return graph.add_value(Tensor::floats(values.size() == 1 ? Shape() : Shape{3, 1, 1}, values));
  };
  if (used.is_bgr)
    prepend(graph, {"Gather", {graph.add_value(Tensor::integers({2, 1, 0}))}, {{"axis", Index{1}}}},
            shape);
  if (used.deviations != PixelScaling().deviations)
    prepend(graph, {"Div", {constant(used.deviations)}}, shape);
  if (used.means != PixelScaling().means) prepend(graph, {"Sub", {constant(used.means)}}, shape);
  return schema.divisor == 1 ? "from 0 to 255" : used.text();
}

Framing Model::framing() const {
  const Shape& shape = input_shape();
  if (shape.size() == 4)
    return {std::max<Index>(shape[2], 0), std::max<Index>(shape[3], 0), shape[1]};
  if (shape.size() == 3) return {std::max<Index>(shape[1], 0), std::max<Index>(shape[2], 0), 1};
  if (schema.shape.size() != 2 && schema.shape.size() != 3) return {};
  return {schema.shape[0], schema.shape[1], image_input(schema.shape)[0]};
}

}  // namespace starling::dnn
