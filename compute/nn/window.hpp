#pragma once

#include <array>

#include <starling/nn/operator.hpp>

namespace starling::nn {

/// How a convolution or a pool slides over up to three axes. Those that it lacks come first, and
/// have one place.
struct Window {
  struct Axis {
    Index in = 1;
    Index out = 1;
    Index kernel = 1;
    Index stride = 1;
    Index dilation = 1;
    Index before = 0;
    Index after = 0;
    /// The input's elements count as this far apart, with zeros between. That undoes a stride.
    Index spread = 1;

    Index reach() const { return (kernel - 1) * dilation + 1; }
    /// The places that the windows cover, padding included.
    Index padded() const { return (out - 1) * stride + reach(); }
    /// The input's place under a tap of the window at `place`, or -1.
    Index source(Index place, Index tap) const {
      const Index at = place * stride + tap * dilation - before;
      if (spread == 1) return at >= 0 && at < in ? at : -1;
      return at >= 0 && at % spread == 0 && at / spread < in ? at / spread : -1;
    }
  };
  using Member = Index Axis::*;

  /// By the node's attributes, over a tensor of samples, channels and places.
  Window(const Node& node, const Shape& input, const Shape& kernel);

  Index count(Member member) const { return axes[0].*member * axes[1].*member * axes[2].*member; }
  /// `first`, `second`, and then that member of each axis that the window has.
  Shape shape(Index first, Index second, Member member) const;

  /// For the twins: calls `visit` with the index, in the input and in the kernel, of each tap of an
  /// output that is no padding. It may set their first two entries.
  void for_each_tap(const Shape& output,
                    const std::function<void(Shape& input, Shape& tap)>& visit) const;

  std::array<Axis, 3> axes;
  int rank = 0;
};

}  // namespace starling::nn
