#include "mapper/groups.hpp"

#include <fmt/core.h>

#include <numeric>

namespace starling::npu {
namespace {

constexpr std::size_t most_neighbours = 16;  // a broadcast's far ends say little about a good place

class Grouper {
 public:
  Grouper(const Mapping& mapping, const std::vector<Ends>& fifos)
      : chip_(mapping.chip), graph_(mapping.graph), fifos_(fifos) {}

  std::vector<Group> run() {
    find_neighbours(form_groups());
    return std::move(groups_);
  }

 private:
  int node_of(const End& end) const {
    return end.node + (end.kind == End::Kind::relay ? narrow<int>(graph_.kernels.size()) : 0);
  }

  /// For each kernel and then each relay, the first node that must share its tile.
  std::vector<int> leaders() const {
    std::vector<int> leader(graph_.kernels.size() + graph_.relays.size());
    std::iota(leader.begin(), leader.end(), 0);
    const auto find = [&](int node) {
      while (leader[node] != node) node = leader[node] = leader[leader[node]];
      return node;
    };
    const auto unite = [&](int one, int other) {
      const auto [low, high] = std::minmax({find(one), find(other)});
      leader[high] = low;
    };
    std::map<std::string, int> cores;
    for (int k = 0; std::cmp_less(k, graph_.kernels.size()); ++k) {
      const Kernel& kernel = graph_.kernels[k];
      if (!kernel.core.empty()) unite(k, cores.emplace("core " + kernel.core, k).first->second);
      if (kernel.tile) unite(k, cores.emplace(text_of(*kernel.tile), k).first->second);
    }
    for (const auto& [producers, consumers] : fifos_) {
      if (chip_.has_streams() || producers[0].kind == End::Kind::transfer) continue;
      for (const End& end : consumers) {
        if (end.kind != End::Kind::transfer) unite(node_of(producers[0]), node_of(end));
      }
    }
    for (int node = 0; std::cmp_less(node, leader.size()); ++node) leader[node] = find(node);
    return leader;
  }

  void pin(Group& group, const std::string& name, std::optional<Tile> tile, bool is_kernel) const {
    if (group.name.empty()) group.name = name;
    if (!tile) return;
    if (!chip_.contains(*tile)) {
      throw InputError(
          fmt::format("'{}' is pinned to tile {}, but {} has {} columns and {} rows; move it, or "
                      "leave its tile to the mapper",
                      name, text_of(*tile), chip_.name, chip_.columns, chip_.rows));
    }
    const TileKind& kind = chip_.kind_at(*tile);
    if (kind.role == Role::interface || (is_kernel && kind.role != Role::compute)) {
      throw InputError(fmt::format("'{}' is pinned to {} tile {}, which has no {}; pin it higher",
                                   name, kind.name, text_of(*tile), is_kernel ? "core" : "memory"));
    }
    if (group.tile && group.tile != tile) {
      throw InputError(fmt::format("'{}' and '{}' must share a tile, but are pinned to {} and {}",
                                   group.name, name, text_of(*group.tile), text_of(*tile)));
    }
    group.tile = tile;
    group.pinned = true;
  }

  void add_kernel(Group& group, int index) const {
    const Kernel& kernel = graph_.kernels[index];
    group.kernels.push_back(index);
    pin(group, kernel.name, kernel.tile, true);
    if (kernel.kind.empty()) return;
    const bool exists = std::ranges::any_of(chip_.kinds, [&](const TileKind& kind) {
      return kind.name == kernel.kind && kind.role == Role::compute;
    });
    if (!exists || (!group.kind.empty() && group.kind != kernel.kind) ||
        (group.tile && chip_.kind_at(*group.tile).name != kernel.kind)) {
      throw InputError(fmt::format("kernel '{}' asks for a '{}' core, which {}", kernel.name,
                                   kernel.kind,
                                   exists ? "its tile is not" : chip_.name + " does not have"));
    }
    group.kind = kernel.kind;
  }

  /// Returns the group of each node.
  std::vector<int> form_groups() {
    const std::vector<int> leader = leaders();
    const int kernels = narrow<int>(graph_.kernels.size());
    std::vector<int> group_of(leader.size());
    for (int node = 0; std::cmp_less(node, leader.size()); ++node) {
      if (leader[node] == node) groups_.emplace_back();
      group_of[node] =
          leader[node] == node ? narrow<int>(groups_.size() - 1) : group_of[leader[node]];
      Group& group = groups_[group_of[node]];
      if (node < kernels) {
        add_kernel(group, node);
      } else {
        group.relays.push_back(node - kernels);
        pin(group, graph_.relays[node - kernels].name, graph_.relays[node - kernels].tile, false);
      }
    }
    return group_of;
  }

  void find_neighbours(const std::vector<int>& group_of) {
    const auto meet = [&](const End& end, const End& other) {
      if (end.kind == End::Kind::transfer) return;
      Group& group = groups_[group_of[node_of(end)]];
      if (other.kind == End::Kind::transfer) {
        group.meets_host = true;
      } else if (group.neighbours.size() < most_neighbours) {
        group.neighbours.push_back(group_of[node_of(other)]);
      }
    };
    for (const auto& [producers, consumers] : fifos_) {
      for (const End& end : producers) meet(end, consumers[0]);
      for (const End& end : consumers) meet(end, producers[0]);
      for (std::size_t k = 1; k < consumers.size(); ++k) meet(producers[0], consumers[k]);
      for (std::size_t k = 1; k < producers.size(); ++k) meet(consumers[0], producers[k]);
      // The ends that share a stream from the host have only each other to be near.
      if (producers[0].kind != End::Kind::transfer || consumers.size() > most_neighbours) continue;
      for (std::size_t k = 1; k < consumers.size(); ++k) meet(consumers[k], consumers[k - 1]);
    }
  }

  const Chip& chip_;
  const Graph& graph_;
  const std::vector<Ends>& fifos_;
  std::vector<Group> groups_;
};

}  // namespace

std::vector<Group> groups_of(const Mapping& mapping, const std::vector<Ends>& fifos) {
  return Grouper(mapping, fifos).run();
}

}  // namespace starling::npu
