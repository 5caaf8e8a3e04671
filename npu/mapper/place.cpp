#include <fmt/core.h>

#include <numeric>

#include "mapper/stages.hpp"

namespace starling::npu {
namespace {

constexpr std::size_t most_neighbours = 16;  // a broadcast's far ends say little about a good place
constexpr Index search_effort = 50'000;      // FIFOs connected, over all the placements tried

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

/// A first guess at what the relays on a tile take. The ledger has the last word.
struct Load {
  Index inputs = 0;
  Index outputs = 0;
  Index bytes = 0;
  bool has_kernel = false;
};

class Placer {
 public:
  Placer(Mapping& mapping, const std::vector<Ends>& fifos)
      : mapping_(mapping),
        chip_(mapping.chip),
        graph_(mapping.graph),
        fifos_(fifos),
        loads_(chip_.columns * chip_.rows) {}

  Ledger run() {
    for (const Kernel& kernel : graph_.kernels) {
      mapping_.kernels.push_back({{},
                                  kernel.firings,
                                  std::vector<int>(kernel.inputs.size()),
                                  std::vector<int>(kernel.outputs.size())});
    }
    mapping_.relays.resize(graph_.relays.size());
    form_groups();
    std::vector<Group*> order;
    for (Group& group : groups_) {
      if (group.pinned) settle(group, *group.tile);
      if (!group.pinned) order.push_back(&group);
    }
    // The relays with the most ends go first, as in packing bins, and kernels gather round them.
    std::ranges::stable_sort(order, std::greater{}, [&](const Group* group) {
      const Load load = load_of(*group);
      return chip_.has_streams() ? load.inputs + load.outputs : 0;
    });
    for (Group* group : order) settle(*group, best_tile(*group));
    return repair(connected());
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

  void form_groups() {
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
    }
  }

  Load load_of(const Group& group) const {
    Load load{.has_kernel = !group.kernels.empty()};
    for (const int index : group.relays) {
      const Relay& relay = graph_.relays[index];
      load.inputs += std::ssize(relay.inputs);
      load.outputs += std::ssize(relay.outputs);
      load.bytes += relay.block * relay.depth;
    }
    return load;
  }

  Load& load_at(Tile tile) { return loads_[tile.column * chip_.rows + tile.row]; }

  void settle(Group& group, Tile tile) {
    group.tile = tile;
    const Load more = load_of(group);
    Load& load = load_at(tile);
    load = {load.inputs + more.inputs, load.outputs + more.outputs, load.bytes + more.bytes,
            load.has_kernel || more.has_kernel};
  }

  const std::vector<Tile>& candidates(const Group& group) {
    const bool is_relay = group.kernels.empty();
    const auto [found, added] = candidates_.try_emplace({is_relay, group.kind});
    if (added && is_relay) found->second = chip_.tiles(Role::memory);
    if (found->second.empty()) found->second = chip_.tiles(Role::compute, group.kind);
    return found->second;
  }

  /// How far the tile is from the nearest gateway.
  int way_in(Tile tile) const {
    int nearest = chip_.columns;
    for (const Gateway& gateway : chip_.gateways) {
      for (const int column : gateway.columns) {
        nearest = std::min(nearest, std::abs(column - tile.column));
      }
    }
    return nearest + tile.row;
  }

  /// On a device with pipes: whether the kind of tile can take the group's data in at all.
  bool suits(const Group& group, const TileKind& kind) const {
    return std::ranges::any_of(kind.pipes, [&](const Pipe& pipe) {
      if (!group.relays.empty())
        return group.kernels.empty() == (pipe.to == global_memory) &&
               pipe.from == kind.memories[0].name;
      return pipe.from == global_memory && std::ranges::count(kind.operands, pipe.to) > 0;
    });
  }

  double cost_of(const Group& group, Tile tile) {
    const TileKind& kind = chip_.kind_at(tile);
    const Load& load = load_at(tile);
    if (!chip_.has_streams())
      return (suits(group, kind) ? 0 : 1e3) + static_cast<double>(load.bytes > 0);
    const Load more = load_of(group);
    const bool overflows = load.inputs + more.inputs > kind.movers_in ||
                           load.outputs + more.outputs > kind.movers_out ||
                           load.bytes + more.bytes > kind.memories[0].bytes;
    const bool crowds = kind.role == Role::compute && (load.has_kernel || load.bytes > 0);
    double cost = (overflows ? 1e6 : 0) + (crowds ? 4 : 0);
    if (group.meets_host) cost += 0.25 * way_in(tile);
    for (const int index : group.neighbours) {
      const std::optional<Tile> other = groups_[index].tile;
      if (other && !chip_.addresses(tile, *other)) {
        cost += distance(tile, *other) + 1.5 * std::abs(tile.column - other->column);
      }
    }
    return cost;
  }

  Tile best_tile(const Group& group) {
    std::optional<Tile> best;
    double least = 0;
    for (const Tile tile : candidates(group)) {
      if (!group.kernels.empty() && load_at(tile).has_kernel) continue;
      const double cost = cost_of(group, tile);
      if (best && cost >= least) continue;
      best = tile;
      least = cost;
    }
    if (best) return *best;
    const Index needed = std::ranges::count_if(groups_, [&](const Group& other) {
      return !other.kernels.empty() &&
             (group.kind.empty() || other.kind == group.kind ||
              (other.tile && chip_.kind_at(*other.tile).name == group.kind));
    });
    refuse(chip_,
           {std::nullopt, group.kind.empty() ? "cores" : group.kind + " cores", needed,
            std::ssize(candidates(group))},
           "fuse kernels by naming the same core for them");
  }

  Ledger connected() {
    for (const Group& group : groups_) {
      for (const int kernel : group.kernels) mapping_.kernels[kernel].tile = *group.tile;
      for (const int relay : group.relays) mapping_.relays[relay] = *group.tile;
    }
    effort_ += std::ssize(fifos_) + std::ssize(groups_);
    return connect(mapping_, fifos_);
  }

  /// Keeps the change if it lowers the ledger's excess: `group` goes to `tile`, and `other`, if
  /// there is one, takes its place.
  bool try_move(Group& group, Tile tile, Group* other, Ledger& ledger) {
    if (effort_ > search_effort) return false;
    const Tile old = *group.tile;
    group.tile = tile;
    if (other != nullptr) other->tile = old;
    if (Ledger tried = connected(); tried.excess() < ledger.excess() - 1e-9) {
      ledger = std::move(tried);
      return true;
    }
    group.tile = old;
    if (other != nullptr) other->tile = tile;
    return false;
  }

  bool improve(Group& group, Ledger& ledger) {
    std::vector<Tile> tiles = candidates(group);
    std::ranges::stable_sort(tiles, {}, [&](Tile tile) { return distance(tile, *group.tile); });
    tiles.resize(std::min<std::size_t>(tiles.size(), 48));
    for (const Tile tile : tiles) {
      if (tile == group.tile) continue;
      bool is_free = true;
      for (Group& other : groups_) {
        if (other.tile != tile || other.kernels.empty() != group.kernels.empty()) continue;
        is_free = group.kernels.empty();
        const bool may_swap =
            !other.pinned && (other.kind.empty() || other.kind == chip_.kind_at(*group.tile).name);
        if (may_swap && try_move(group, tile, &other, ledger)) return true;
      }
      if (is_free && try_move(group, tile, nullptr, ledger)) return true;
    }
    return false;
  }

  /// Moves the groups on and around the overfull tiles for as long as that helps.
  Ledger repair(Ledger ledger) {
    for (bool better = true; better && ledger.excess() > 0;) {
      std::vector<Tile> overfull;
      for (const Entry& entry : ledger.entries()) {
        if (entry.used > entry.available) overfull.push_back(entry.tile);
      }
      const auto suffers = [&](const Group& group) {
        return std::ranges::count(overfull, *group.tile) > 0;
      };
      better = std::ranges::any_of(groups_, [&](Group& group) {
        if (group.pinned || effort_ > search_effort) return false;
        const bool matters = suffers(group) || std::ranges::any_of(group.neighbours, [&](int k) {
                               return suffers(groups_[k]);
                             });
        return matters && improve(group, ledger);
      });
      if (!better) return connected();  // the last trial is still in the mapping
    }
    return ledger;
  }

  Mapping& mapping_;
  const Chip& chip_;
  const Graph& graph_;
  const std::vector<Ends>& fifos_;
  std::vector<Group> groups_;
  std::vector<Load> loads_;
  std::map<std::pair<bool, std::string>, std::vector<Tile>> candidates_;
  Index effort_ = 0;
};

}  // namespace

Ledger place(Mapping& mapping, const std::vector<Ends>& fifos) {
  return Placer(mapping, fifos).run();
}

}  // namespace starling::npu
