#include "gravity.hpp"

namespace starling::gles {
namespace {

// The columns of a point, as shaders/gravity.vert reads them.
constexpr Index first_acting = 2;
constexpr Index end_of_acting = 3;
constexpr Index position = 4;
constexpr Index sums_so_far = 8;
constexpr Index point_width = 12;

/// As many as the Mali's 512 vertex instructions hold, with some to spare for other compilers.
constexpr Index sources_on_mali = 20;

/// The targets on which any of the sources from `first` to `last` acts.
Range targets_of(const Accelerations<float>& operation, Index first, Index last) {
  return {operation.acting == Sources::before_target ? first + 1 : 0,
          operation.acting == Sources::after_target ? last : operation.targets.columns()};
}

}  // namespace

Gravity::Gravity(Context& context)
    : group_size_(context.highp() ? std::min<Index>(context.vertex_uniforms(), 512) - 16
                                  : sources_on_mali),
      pass_(context, 2) {}

void Gravity::run(const Accelerations<float>& operation) {
  std::vector<Index> group;
  for (Index source = 0; source < operation.sources.columns(); ++source) {
    if (operation.sources(3, source) != 0) group.push_back(source);
    if (std::ssize(group) < group_size_) continue;
    add_group(operation, group);
    group.clear();
  }
  if (!group.empty()) add_group(operation, group);
}

void Gravity::add_group(const Accelerations<float>& operation, std::span<const Index> group) {
  std::vector<float> sources(narrow<std::size_t>(4 * group_size_));
  for (std::size_t i = 0; i < 4 * group.size(); ++i) {
    sources[i] = operation.sources(static_cast<Index>(i % 4), group[i / 4]);
  }
  const Draw draw{.shader = {.fragment = "shaders/gravity.frag",
                             .defines = {{"SOURCES", group_size_}},
                             .vertex = "shaders/gravity.vert"},
                  .uniforms = {{"sources", std::move(sources)},
                               {"source_count", {static_cast<float>(group.size())}},
                               {"softening_squared", {operation.softening * operation.softening}}},
                  .instructions = 20 * group_size_ + 150};
  const auto place_of = [&](Index source) {
    return static_cast<float>(std::ranges::lower_bound(group, source) - group.begin());
  };

  const Range targets = targets_of(operation, group.front(), group.back());
  for (Index first = targets.begin; first < targets.end; first += pass_.most_points()) {
    const Index count = std::min(pass_.most_points(), targets.end - first);
    points_.reshape(count, point_width);
    std::ranges::fill(points_.values(), 0);
    for (Index i = 0; i < count; ++i) {
      points_(i, first_acting) = place_of(operation.sources_of(first + i).begin);
      points_(i, end_of_acting) = place_of(operation.sources_of(first + i).end);
      for (Index axis = 0; axis < 3; ++axis) {
        points_(i, position + axis) = operation.targets(axis, first + i);
        points_(i, sums_so_far + axis) = operation.sums(axis, first + i);
      }
    }
    const View<float> sums = points_.view().part({0, count}, {sums_so_far, sums_so_far + 3});
    pass_.run(draw, points_.view(), sums);
    for (Index i = 0; i < count; ++i) {
      for (Index axis = 0; axis < 3; ++axis) operation.sums(axis, first + i) = sums(i, axis);
    }
  }
}

}  // namespace starling::gles
