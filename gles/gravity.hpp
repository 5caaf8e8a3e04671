#pragma once

#include "vertex_pass.hpp"

namespace starling::gles {

/// Accelerations on the vertex processor, a group of sources to a draw. The sums pass from draw to
/// draw with every bit, so they do not depend on where the groups are cut.
class Gravity {
 public:
  explicit Gravity(Context& context);

  void run(const Accelerations<float>& operation);

 private:
  void add_group(const Accelerations<float>& operation, std::span<const Index> group);

  Index group_size_;
  VertexPass pass_;
  Grid<float> points_;
};

}  // namespace starling::gles
