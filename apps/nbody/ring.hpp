#pragma once

#include <functional>

#include <starling/operations/gravity.hpp>
#include <starling/world.hpp>

namespace starling::nbody {

/// Passes each rank's share of the bodies round the ranks, so that every body meets every other.
///
/// Body i meets the others in the order i + 1, ..., N - 1, 0, ..., i - 1, wherever the shares end:
/// first the later bodies of its own share, then each share that arrives from the next rank, and
/// last the earlier bodies of its own. So the sums have the same bits on any number of ranks, no
/// rank waits for its turn, and none holds more than three shares.
template <class T>
class Ring {
 public:
  using Meet = std::function<void(View<const T> sources, Sources acting)>;

  Ring(World world, Partition shares);

  /// This rank's bodies, for the caller to fill: rows x, y, z and mass.
  View<T> own() { return own_.view(); }
  /// Collective. The next share travels while `meet` works on the one before.
  void circulate(const Meet& meet);

 private:
  World world_;
  Partition shares_;
  Grid<T> own_;
  Grid<T> visiting_;
  Grid<T> arriving_;
};

}  // namespace starling::nbody
