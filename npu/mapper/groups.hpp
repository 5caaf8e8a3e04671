#pragma once

#include "mapper/stages.hpp"

namespace starling::npu {

/// What must lie on one tile: fused kernels, a relay, or on a device with pipes all that is joined.
struct Group {
  std::string name;
  std::vector<int> kernels;
  std::vector<int> relays;
  std::string kind;
  std::optional<Tile> tile;
  bool pinned = false;
  bool meets_host = false;
  std::vector<int> neighbours;
};

/// Refuses pins that the device cannot honour.
std::vector<Group> groups_of(const Mapping& mapping, const std::vector<Ends>& fifos);

/// Shortens the ways between neighbours, by moving and swapping the kernels that are not pinned.
void anneal(std::vector<Group>& groups, const Chip& chip, int seed);

}  // namespace starling::npu
