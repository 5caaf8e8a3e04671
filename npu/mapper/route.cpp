// Routing by negotiated congestion, as in the PathFinder algorithm: every stream takes its cheapest
// tree, and the price of an overused link rises from round to round until the streams agree.

#include <fmt/core.h>

#include <array>
#include <limits>
#include <queue>

#include "mapper/stages.hpp"

namespace starling::npu {
namespace {

constexpr int most_rounds = 60;
constexpr Index routing_effort = 10'000'000;  // tiles visited, after which the last round stands
constexpr double unreached = std::numeric_limits<double>::infinity();
constexpr std::array sides{Side::north, Side::south, Side::east, Side::west};
constexpr std::array side_names{"north", "south", "east", "west"};

struct Resource {
  Tile tile;
  std::string name;
  Index available = 0;
  Index used = 0;
  double history = 0;
};

struct Use {
  int resource = 0;
  Index amount = 1;
  int mover = -1;  ///< Whose transfer uses a gateway.
};

/// One way for a mover to meet the network.
struct Door {
  int mover = 0;
  Tile tile;
  int gateway = -1;
  std::vector<Use> uses;
};

/// One FIFO's stream. Its hops are numbered from 0 until it is laid into the mapping.
struct Net {
  int fifo = 0;
  std::vector<int> senders;
  std::vector<int> receivers;
  std::vector<Hop> hops;
  std::vector<Use> uses;
};

/// Where a search may begin or end: at a hop that the net has, or at a door.
struct Terminal {
  Tile tile;
  int hop = -1;
  const Door* door = nullptr;
};

class Router {
 public:
  explicit Router(Mapping& mapping) : mapping_(mapping), chip_(mapping.chip) {
    for (int column = 0; column < chip_.columns; ++column) {
      for (int row = 0; row < chip_.rows; ++row) add_links({column, row});
    }
    for (const Gateway& gateway : chip_.gateways) add_gateway(gateway);
    std::map<int, Net> by_fifo;
    for (int index = 0; std::cmp_less(index, mapping.movers.size()); ++index) {
      const Mover& mover = mapping.movers[index];
      Net& net = by_fifo[mover.fifo];
      net.fifo = mover.fifo;
      (mover.sends ? net.senders : net.receivers).push_back(index);
      doors_.push_back(doors_of(index));
    }
    for (auto& [fifo, net] : by_fifo) nets_.push_back(std::move(net));
  }

  void run(Ledger& ledger) {
    const auto is_over = [&](const Use& use) {
      return resources_[use.resource].used > resources_[use.resource].available;
    };
    for (int round = 0; round < most_rounds && (round == 0 || effort_ < routing_effort); ++round) {
      for (Net& net : nets_) {
        if (round == 0 || std::ranges::any_of(net.uses, is_over)) route(net);
      }
      bool fits = true;
      for (Resource& resource : resources_) {
        if (resource.used <= resource.available) continue;
        resource.history += 1;
        fits = false;
      }
      if (fits) break;
      penalty_ *= 1.3;
    }
    for (Net& net : nets_) lay(net, ledger);
  }

 private:
  Tile tile_at(int index) const { return {index / chip_.rows, index % chip_.rows}; }

  /// The links out of a tile are resources 4 × its index to 4 × its index + 3.
  void add_links(Tile tile) {
    const TileKind& kind = chip_.kind_at(tile);
    const std::array links{kind.links_north, kind.links_south, kind.links_sideways,
                           kind.links_sideways};
    for (std::size_t side = 0; side < sides.size(); ++side) {
      resources_.push_back({tile, std::string("streams ") + side_names[side],
                            chip_.contains(beside(tile, sides[side])) ? links[side] : 0});
    }
  }

  /// A gateway has three resources in each of its columns.
  void add_gateway(const Gateway& gateway) {
    first_resources_.push_back(narrow<int>(resources_.size()));
    for (const int column : gateway.columns) {
      resources_.push_back({{column, 0}, gateway.name + " read movers", gateway.reads});
      resources_.push_back({{column, 0}, gateway.name + " write movers", gateway.writes});
      resources_.push_back({{column, 0}, gateway.name + " host descriptors", gateway.descriptors});
    }
  }

  std::vector<Door> doors_of(int index) const {
    const Mover& mover = mapping_.movers[index];
    if (mover.transfer < 0) return {{index, mover.tile}};
    const Transfer& transfer = transfer_of(mapping_, mover);
    const Index descriptors = transfer.refilled ? 2 : std::ssize(transfer.patterns);
    std::vector<Door> doors;
    for (int g = 0; std::cmp_less(g, chip_.gateways.size()); ++g) {
      const Gateway& gateway = chip_.gateways[g];
      if (!serves(gateway, transfer)) continue;
      for (int k = 0; std::cmp_less(k, gateway.columns.size()); ++k) {
        if (transfer.column.value_or(gateway.columns[k]) != gateway.columns[k]) continue;
        const int first = first_resources_[g] + 3 * k;
        Door door{index, {gateway.columns[k], 0}, g, {{first + (mover.sends ? 0 : 1), 1, index}}};
        if (gateway.descriptors > 0) door.uses.push_back({first + 2, descriptors, index});
        doors.push_back(std::move(door));
      }
    }
    return doors;
  }

  double price(const Use& use) const {
    const Resource& resource = resources_[use.resource];
    const Index over = std::max<Index>(resource.used + use.amount - resource.available, 0);
    return (1 + resource.history) * (1 + penalty_ * static_cast<double>(over));
  }

  double price(const Terminal& terminal) const {
    if (terminal.door == nullptr) return 0;
    double sum = 0;
    for (const Use& use : terminal.door->uses) sum += price(use) - 1;
    return sum;
  }

  void take(Net& net, const Use& use) {
    resources_[use.resource].used += use.amount;
    net.uses.push_back(use);
  }

  std::vector<Terminal> doors(std::span<const int> movers) const {
    std::vector<Terminal> terminals;
    for (const int mover : movers) {
      for (const Door& door : doors_[mover]) terminals.push_back({door.tile, -1, &door});
    }
    return terminals;
  }

  struct Path {
    Terminal from;
    Terminal to;
    std::vector<int> links;  ///< Resources, from the far end back.
  };

  /// Dijkstra's search from any of `starts` to any of `ends`.
  Path cheapest(const Net& net, const std::vector<Terminal>& starts,
                const std::vector<Terminal>& ends) {
    struct Visit {
      double cost = unreached;
      int link = -1;
      const Terminal* start = nullptr;
      const Terminal* end = nullptr;
    };
    std::vector<Visit> visits(chip_.columns * chip_.rows);
    using Item = std::pair<double, int>;
    std::priority_queue<Item, std::vector<Item>, std::greater<>> open;
    const auto offer = [&](int tile, double cost, int link, const Terminal* start) {
      if (cost >= visits[tile].cost) return;
      visits[tile] = {cost, link, start, visits[tile].end};
      open.emplace(cost, tile);
    };
    for (const Terminal& end : ends) {
      const Terminal*& known = visits[chip_.index_of(end.tile)].end;
      if (known == nullptr || price(end) < price(*known)) known = &end;
    }
    for (const Terminal& start : starts)
      offer(chip_.index_of(start.tile), price(start), -1, &start);
    Item best{unreached, -1};
    while (!open.empty() && open.top().first < best.first) {
      const auto [cost, tile] = open.top();
      open.pop();
      ++effort_;
      const Visit& visit = visits[tile];
      if (cost > visit.cost) continue;
      if (visit.end != nullptr) best = std::min(best, {cost + price(*visit.end), tile});
      for (int side = 0; side < 4; ++side) {
        const int link = 4 * tile + side;
        if (resources_[link].available == 0) continue;
        // A column's own links come first, which keeps the picture plain.
        const double step = price(Use{link}) * (side < 2 ? 1 : 1.125);
        offer(chip_.index_of(beside(tile_at(tile), sides[side])), cost + step, link, visit.start);
      }
    }
    if (best.second < 0) {
      throw InputError(fmt::format("no links of {} join the ends of FIFO '{}'; move its ends",
                                   chip_.name, mapping_.graph.fifos[net.fifo].name));
    }
    Path path{*visits[best.second].start, *visits[best.second].end};
    for (int link = visits[best.second].link; link >= 0; link = visits[link / 4].link) {
      path.links.push_back(link);
    }
    return path;
  }

  void enter(Net& net, const Door& door, int hop) {
    Mover& mover = mapping_.movers[door.mover];
    mover.tile = door.tile;
    mover.gateway = door.gateway;
    if (mover.sends) mover.outlet = hop;
    if (!mover.sends) net.hops[hop].movers.push_back(door.mover);
    for (const Use& use : door.uses) take(net, use);
  }

  void extend(Net& net, const Path& path) {
    const auto add_hop = [&](Tile tile) {
      net.hops.push_back({tile, net.fifo});
      return narrow<int>(net.hops.size() - 1);
    };
    int hop = path.from.hop;
    if (hop < 0) {
      hop = path.links.empty() && path.to.hop >= 0 ? path.to.hop : add_hop(path.from.tile);
      enter(net, *path.from.door, hop);
    }
    for (std::size_t left = path.links.size(); left-- > 0;) {
      const int link = path.links[left];
      take(net, {link});
      const int next = left == 0 && path.to.hop >= 0
                           ? path.to.hop
                           : add_hop(beside(tile_at(link / 4), sides[link % 4]));
      net.hops[hop].hops.push_back(next);
      hop = next;
    }
    if (path.to.door != nullptr) enter(net, *path.to.door, hop);
  }

  /// Grows a tree from the first sender to the nearest receiver left. The other senders then join
  /// it ahead of its first fork.
  void route(Net& net) {
    for (const Use& use : net.uses) resources_[use.resource].used -= use.amount;
    net.uses.clear();
    net.hops.clear();
    const auto add_hops = [&](std::vector<Terminal>& terminals, std::size_t first) {
      for (; first < net.hops.size(); ++first) {
        terminals.push_back({net.hops[first].tile, narrow<int>(first)});
      }
    };
    std::vector<Terminal> tree;
    for (std::vector<int> left = net.receivers; !left.empty();) {
      const Path path =
          cheapest(net, tree.empty() ? doors({net.senders.data(), 1}) : tree, doors(left));
      extend(net, path);
      add_hops(tree, tree.size());
      std::erase(left, path.to.door->mover);
    }
    std::vector<Terminal> trunk;
    for (int hop = 0;; hop = net.hops[hop].hops[0]) {
      trunk.push_back({net.hops[hop].tile, hop});
      if (net.hops[hop].hops.size() != 1 || !net.hops[hop].movers.empty()) break;
    }
    for (std::size_t k = 1; k < net.senders.size(); ++k) {
      const std::size_t known = net.hops.size();
      extend(net, cheapest(net, doors({&net.senders[k], 1}), trunk));
      add_hops(trunk, known);
    }
  }

  void name_gateway_mover(Mover& mover) {
    const Gateway& gateway = chip_.gateways[mover.gateway];
    const int number = gateway_movers_[{mover.gateway, mover.tile.column, mover.sends}]++;
    mover.name = fmt::format("{} {} {}", gateway.name, mover.sends ? "read" : "write", number);
    mover.pace = mover.sends ? gateway.read : gateway.write;
  }

  void lay(Net& net, Ledger& ledger) {
    const Fifo& fifo = mapping_.graph.fifos[net.fifo];
    const int first = narrow<int>(mapping_.hops.size());
    for (Hop& hop : net.hops) {
      for (int& next : hop.hops) next += first;
      mapping_.hops.push_back(std::move(hop));
    }
    for (const auto* movers : {&net.senders, &net.receivers}) {
      for (const int index : *movers) {
        Mover& mover = mapping_.movers[index];
        if (mover.sends) mover.outlet += first;
        if (mover.gateway >= 0) name_gateway_mover(mover);
      }
    }
    for (const Use& use : net.uses) {
      const Resource& resource = resources_[use.resource];
      ledger.charge(
          resource.tile, resource.name, use.amount, resource.available,
          use.mover < 0 ? fifo.name : transfer_of(mapping_, mapping_.movers[use.mover]).name);
    }
    if (fifo.transport != Transport::packets) return;
    // Ids tell apart the ends of one stream, so two streams may use the same.
    const bool merges = net.senders.size() > net.receivers.size();
    ledger.charge(mapping_.movers[merges ? net.receivers[0] : net.senders[0]].tile,
                  "packet ids for " + fifo.name, std::ssize(merges ? net.senders : net.receivers),
                  chip_.streams.packet_ids, fifo.name);
  }

  Mapping& mapping_;
  const Chip& chip_;
  std::vector<Resource> resources_;
  std::vector<int> first_resources_;      // of each gateway
  std::vector<std::vector<Door>> doors_;  // of each mover
  std::vector<Net> nets_;
  std::map<std::tuple<int, int, bool>, int> gateway_movers_;
  double penalty_ = 4;
  Index effort_ = 0;
};

}  // namespace

void route(Mapping& mapping, Ledger& ledger) {
  Router(mapping).run(ledger);
}

}  // namespace starling::npu
