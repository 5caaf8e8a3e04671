#include <starling/partition.hpp>

namespace starling {

Partition::Partition(Index total, int parts, Index grain) {
  if (total < 0 || parts < 1 || grain < 1) {
    throw Error("a partition needs a total of 0 or more, and parts and a grain of 1 or more");
  }
  const Index grains = divide_up(total, grain);
  for (Index part = 1; part <= parts; ++part) {
    const Index taken = part * (grains / parts) + std::min(part, grains % parts);
    bounds_.push_back(std::min(total, taken * grain));
  }
}

Partition Partition::of_sizes(std::span<const Index> sizes) {
  Partition partition;
  for (const Index size : sizes) partition.bounds_.push_back(partition.total() + size);
  return partition;
}

Range Partition::with_halo(int part, Index halo) const {
  const Range share = (*this)[part];
  return share.empty() ? share : share.widened(halo).within({0, total()});
}

int Partition::owner(Index index) const {
  return static_cast<int>(std::ranges::upper_bound(bounds_, index) - bounds_.begin()) - 1;
}

Partition Partition::scaled(Index factor) const {
  Partition partition = *this;
  for (Index& bound : partition.bounds_) bound *= factor;
  return partition;
}

}  // namespace starling
