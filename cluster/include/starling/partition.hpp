#pragma once

#include <span>
#include <vector>

#include <starling/view.hpp>

namespace starling {

/// Consecutive shares of the indices [0, total), one for each part. A plain value that needs no
/// MPI. Shares may be empty, so more parts than work is fine.
class Partition {
 public:
  /// Shares as even as they can be while each boundary is a multiple of `grain`.
  Partition(Index total, int parts, Index grain = 1);
  static Partition of_sizes(std::span<const Index> sizes);

  int parts() const { return static_cast<int>(bounds_.size()) - 1; }
  Index total() const { return bounds_.back(); }
  Range operator[](int part) const { return {bounds_.at(part), bounds_.at(part + 1)}; }
  /// The share and up to `halo` indices on each side. An empty share has no halo.
  Range with_halo(int part, Index halo) const;
  int owner(Index index) const;
  /// The same shares where each index stands for `factor` elements, as a row does.
  Partition scaled(Index factor) const;

 private:
  Partition() = default;

  std::vector<Index> bounds_{0};
};

}  // namespace starling
