#include "nn/window.hpp"

namespace starling::nn {

Window::Window(const Node& node, const Shape& input, const Shape& kernel)
    : rank(narrow<int>(kernel.size())) {
  constexpr Index widest = Index{1} << 20;
  Call::require(rank <= 3 && input.size() == kernel.size() + 2,
                "its window does not fit its input");
  const auto list = [&](const char* name, std::size_t length, Index otherwise, Index least) {
    Shape values = node.get(name, Shape(length, otherwise));
    const auto is_sane = [&](Index value) { return value >= least && value <= widest; };
    if (values.size() == length && std::ranges::all_of(values, is_sane)) return values;
    throw InputError(std::string("its ") + name + " are impossible");
  };
  const Shape strides = list("strides", kernel.size(), 1, 1);
  const Shape dilations = list("dilations", kernel.size(), 1, 1);
  const Shape spreads = list("_spreads", kernel.size(), 1, 1);
  const Shape pads = list("pads", 2 * kernel.size(), 0, node.has("_spreads") ? -widest : 0);
  const std::string padding = node.text("auto_pad", "NOTSET");
  const bool has_pads = padding == "NOTSET" || padding.empty();
  const bool keeps_size = padding == "SAME_UPPER" || padding == "SAME_LOWER";
  Call::require(has_pads || keeps_size || padding == "VALID",
                "Starling does not know its auto_pad");
  for (int i = 0; i < rank; ++i) {
    Call::require(kernel[i] >= 1 && kernel[i] <= widest && input[i + 2] >= 1,
                  "its window is impossible");
    Axis& axis = axes[3 - rank + i];
    axis = {input[i + 2], 0,       kernel[i],      strides[i],
            dilations[i], pads[i], pads[i + rank], spreads[i]};
    if (keeps_size) {
      const Index all =
          std::max<Index>(round_up(axis.in, axis.stride) - axis.stride + axis.reach() - axis.in, 0);
      axis.before = padding == "SAME_LOWER" ? all - all / 2 : all / 2;
      axis.after = all - axis.before;
    }
    const Index room = (axis.in - 1) * axis.spread + 1 + axis.before + axis.after - axis.reach();
    const Index extra = node.integer("ceil_mode") != 0 && has_pads ? axis.stride - 1 : 0;
    Call::require(room + extra >= 0, "its window is larger than its input");
    axis.out = (room + extra) / axis.stride + 1;
    if (extra > 0 && (axis.out - 1) * axis.stride >= axis.in + axis.before) --axis.out;
  }
  // Padding costs memory and time that no tensor's size shows.
  const Index covered = count_of({axes[0].padded(), axes[1].padded(), axes[2].padded()});
  Call::require(covered <= 64 * count(&Axis::in) + widest,
                "its padding is far larger than its input");
}

Shape Window::shape(Index first, Index second, Member member) const {
  Shape sizes{first, second};
  for (const Axis& axis : std::span(axes).last(rank)) sizes.push_back(axis.*member);
  return sizes;
}

void Window::for_each_tap(const Shape& output,
                          const std::function<void(Shape&, Shape&)>& visit) const {
  Shape input = output;
  for_each_index(shape(1, 1, &Axis::kernel), [&](Shape tap) {
    for (int i = 0; i < rank; ++i) {
      input[i + 2] = axes[3 - rank + i].source(output[i + 2], tap[i + 2]);
      if (input[i + 2] < 0) return;
    }
    visit(input, tap);
  });
}

}  // namespace starling::nn
