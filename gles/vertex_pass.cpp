#include "vertex_pass.hpp"

namespace starling::gles {
namespace {

/// When a vertex job fails, its fragment job may still run and leave zeros, which look like
/// results. The room for one more point, which is not drawn, then loses its mark.
constexpr Index spare_points = 1;

}  // namespace

Index VertexPass::points_across() const {
  return std::min<Index>(context_.side(), 128) / point_size_;
}

Index VertexPass::most_points() const {
  return points_across() * (std::min<Index>(context_.side(), 512) / point_size_) - spare_points;
}

void VertexPass::run(Draw draw, View<float> points, View<float> results) {
  if (points.empty()) return;
  const Index across = points_across();
  texels_.reshape(divide_up(points.rows() + spare_points, across) * point_size_,
                  across * point_size_);
  if (target_.rows() < texels_.rows()) {
    target_ = context_.texture(side_for(texels_.rows()), texels_.columns());
  }
  const auto row_of = [&](Index point) { return point / across * point_size_; };
  const auto column_of = [&](Index point) { return point % across * point_size_; };
  const auto in_clip_space = [&](Index first, Index side) {
    return static_cast<float>(2 * first + point_size_ - side) / static_cast<float>(side);
  };
  for (Index point = 0; point < points.rows(); ++point) {
    points(point, 0) = in_clip_space(column_of(point), target_.columns());
    points(point, 1) = in_clip_space(row_of(point), target_.rows());
  }

  draw.target = &target_;
  draw.rows = {0, texels_.rows()};
  draw.columns = {0, texels_.columns()};
  draw.points = points;
  draw.spare_texels = std::ssize(texels_.values()) - points.rows() * point_size_ * point_size_;
  context_.draw(draw, as_bytes(texels_.view()));

  for (Index point = 0; point < points.rows(); ++point) {
    const float* corner = &texels_(row_of(point), column_of(point));
    for (Index result = 0; result < results.columns(); ++result) {
      results(point, result) = corner[result / 2 * texels_.columns() + result % 2];
    }
  }
}

}  // namespace starling::gles
