#include "mapper/groups.hpp"

namespace starling::npu {
namespace {

constexpr Index search_effort = 50'000;  // FIFOs connected, over all the placements tried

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
        groups_(groups_of(mapping, fifos)),
        loads_(chip_.columns * chip_.rows) {}

  Ledger run(int attempt) {
    mapping_.kernels.clear();
    for (const Kernel& kernel : graph_.kernels) {
      mapping_.kernels.push_back({{},
                                  kernel.firings,
                                  std::vector<int>(kernel.inputs.size()),
                                  std::vector<int>(kernel.outputs.size())});
    }
    mapping_.relays.resize(graph_.relays.size());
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
    if (attempt > 0) anneal(groups_, chip_, attempt);
    return repair(connected());
  }

 private:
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

  Load& load_at(Tile tile) { return loads_[chip_.index_of(tile)]; }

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

  /// On a device with pipes: whether the kind of tile has a way for the group's data. A lone relay
  /// must pass it back to the host, a relay with kernels on to them, and lone kernels must get it.
  static bool suits(const Group& group, const TileKind& kind) {
    return std::ranges::any_of(kind.pipes, [&](const Pipe& pipe) {
      const bool feeds_core = std::ranges::count(kind.operands, pipe.to) > 0;
      if (group.relays.empty()) return pipe.from == global_memory && feeds_core;
      return pipe.from == kind.memories[0].name &&
             (group.kernels.empty() ? pipe.to == global_memory : feeds_core);
    });
  }

  double cost_of(const Group& group, Tile tile) {
    const TileKind& kind = chip_.kind_at(tile);
    const Load& load = load_at(tile);
    if (!chip_.has_streams()) return (suits(group, kind) ? 0 : 2) + (load.bytes > 0 ? 1 : 0);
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

Ledger place(Mapping& mapping, const std::vector<Ends>& fifos, int attempt) {
  return Placer(mapping, fifos).run(attempt);
}

}  // namespace starling::npu
