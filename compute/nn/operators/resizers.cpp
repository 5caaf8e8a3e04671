// Resize, one axis after the other.
#include <cmath>

#include "nn/elements.hpp"
#include "nn/operators/operators.hpp"

namespace starling::nn {
namespace {

/// How one axis is resized.
struct Stretch {
  int axis = 0;
  Index from = 0;
  Index to = 0;
  double scale = 1;
  double start = 0;  // of the region that is cropped, from 0 to 1
  double end = 1;
};

std::vector<Stretch> stretches_of(const Call& call) {
  const Tensor& x = call.floats(0, 1);
  const std::size_t place = call.opset < 11 ? 1 : 2;
  const std::vector<float> scales = call.has(place) ? call.reals(place) : std::vector<float>();
  const Shape sizes = call.integers(3).value_or(Shape());
  const Shape axes = call.node->get("axes", Shape());
  const std::size_t count = axes.empty() ? x.shape.size() : axes.size();
  const bool crops = call.node->text("coordinate_transformation_mode", "") == "tf_crop_and_resize";
  const std::vector<float> region = crops ? call.reals(1) : std::vector<float>();
  Call::require(x.count() > 0 && (sizes.empty() ? scales.size() : sizes.size()) == count &&
                    (!crops || region.size() == 2 * count),
                "it needs a scale or a size for each axis");
  std::vector<Stretch> all(count);
  for (std::size_t i = 0; i < count; ++i) {
    Stretch& each = all[i];
    each.axis = axes.empty() ? static_cast<int>(i) : Call::axis(axes[i], x.rank());
    each.from = x.shape[each.axis];
    each.scale =
        sizes.empty() ? scales[i] : static_cast<double>(sizes[i]) / static_cast<double>(each.from);
    if (crops) each.start = region[i], each.end = region[i + count];
    Call::require(each.scale > 1e-6 && each.scale < 1e6 &&
                      std::abs(each.start) + std::abs(each.end) < 1e6 &&
                      std::ranges::count(all.data(), &each, each.axis, &Stretch::axis) == 0,
                  "its scales are out of range");
  }
  const std::string policy = call.node->text("keep_aspect_ratio_policy", "stretch");
  Call::require(policy == "stretch" || policy == "not_larger" || policy == "not_smaller",
                "Starling does not know its keep_aspect_ratio_policy");
  const auto [least, most] = std::ranges::minmax(all, {}, &Stretch::scale);
  for (Stretch& each : all) {
    if (!sizes.empty() && policy != "stretch")
      each.scale = (policy == "not_larger" ? least : most).scale;
    each.to =
        static_cast<Index>(each.scale * static_cast<double>(each.from) + (sizes.empty() ? 0 : 0.5));
  }
  return all;
}

double source_place(const Call& call, const Stretch& stretch, double place) {
  const std::string mode = call.node->text("coordinate_transformation_mode",
                                           call.opset < 11 ? "asymmetric" : "half_pixel");
  const auto last = static_cast<double>(stretch.from - 1);
  const auto to = static_cast<double>(stretch.to);
  const double centred = (place + 0.5) / stretch.scale - 0.5;
  if (mode == "half_pixel") return centred;
  if (mode == "pytorch_half_pixel") return to > 1 ? centred : 0;
  if (mode == "half_pixel_symmetric") return centred + (last + 1 - to / stretch.scale) / 2;
  if (mode == "tf_half_pixel_for_nn") return centred + 0.5;
  if (mode == "asymmetric") return place / stretch.scale;
  if (mode == "align_corners") return to > 1 ? place * last / (to - 1) : 0;
  Call::require(mode == "tf_crop_and_resize", "Starling does not know its coordinates");
  return last * std::lerp(stretch.start, stretch.end, to > 1 ? place / (to - 1) : 0.5);
}

double nearest_place(const Call& call, const Stretch& stretch, double place) {
  const char* older = stretch.scale < 1 ? "ceil" : "floor";
  const std::string mode =
      call.node->text("nearest_mode", call.opset < 11 ? older : "round_prefer_floor");
  if (mode == "floor") return std::floor(place);
  if (mode == "ceil") return std::ceil(place);
  if (mode == "round_prefer_ceil") return std::floor(place + 0.5);
  Call::require(mode == "round_prefer_floor", "Starling does not know its nearest_mode");
  return std::ceil(place - 0.5);
}

/// Keys's kernel.
double cubic_weight(double x, double a) {
  return x <= 1 ? ((a + 2) * x - a - 3) * x * x + 1 : x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

/// The weights of the input's elements around a place.
std::map<Index, double> weights_at(const Call& call, const Stretch& stretch, double place) {
  const auto inside = [&](double at) {
    return std::clamp<Index>(std::llround(at), 0, stretch.from - 1);
  };
  const std::string mode = call.node->text("mode", "nearest");
  if (mode == "nearest") return {{inside(nearest_place(call, stretch, place)), 1}};
  const double squeeze = call.node->integer("antialias") != 0 ? std::min(stretch.scale, 1.0) : 1;
  const double reach = (mode == "cubic" ? 2 : 1) / squeeze;
  const double a = call.node->get("cubic_coeff_a", -0.75F);
  std::map<Index, double> weights;
  double sum = 0;
  for (Index at = std::llround(std::ceil(place - reach)); static_cast<double>(at) < place + reach;
       ++at) {
    const double distance = std::abs(static_cast<double>(at) - place) * squeeze;
    if (call.node->integer("exclude_outside") != 0 && !Range{0, stretch.from}.contains(at))
      continue;
    const double weight = mode == "cubic" ? cubic_weight(distance, a) : 1 - distance;
    if (weight != 0) weights[inside(static_cast<double>(at))] += weight;
    sum += weight;
  }
  for (auto& [at, weight] : weights) weight /= sum;
  return weights;
}

void resize_shapes(Call& call) {
  const std::string mode = call.node->text("mode", "nearest");
  Call::require(mode == "nearest" || mode == "linear" || mode == "cubic",
                "Starling does not know its mode");
  Shape shape = call.in(0).shape;
  for (const Stretch& stretch : stretches_of(call)) {
    source_place(call, stretch, 0);  // These two refuse a mode that they do not know.
    if (mode == "nearest") nearest_place(call, stretch, 0);
    shape[stretch.axis] = stretch.to;
  }
  call.give(Type::float32, shape, call.in(0).order());
}

void resize(Call& call) {
  Tensor x = call.in(0);
  for (const Stretch& stretch : stretches_of(call)) {
    if (stretch.scale == 1 && stretch.start == 0 && stretch.end == 1 &&
        source_place(call, stretch, 0) == 0)
      continue;
    Shape shape = x.shape;
    shape[stretch.axis] = stretch.to;
    const Tensor y = Tensor::zeros(Type::float32, shape, x.order());
    for (Index at = 0; at < stretch.to; ++at) {
      const Tensor slab = y.part(stretch.axis, {at, at + 1});
      const double place = source_place(call, stretch, static_cast<double>(at));
      if (call.node->text("coordinate_transformation_mode", "") == "tf_crop_and_resize" &&
          (place < 0 || place > static_cast<double>(stretch.from - 1))) {
        fill(slab, call.node->get("extrapolation_value", 0.F));
        continue;
      }
      for (const auto& [from, weight] : weights_at(call, stretch, place)) {
        map_floats(
            slab,
            [w = static_cast<float>(weight)](float sum, float term) { return sum + w * term; },
            slab, x.part(stretch.axis, {from, from + 1}));
      }
    }
    x = y;
  }
  copy(x, call.out());
}

}  // namespace

std::vector<Operator> resizers() {
  return {{"Resize", resize_shapes, resize}};
}

}  // namespace starling::nn
