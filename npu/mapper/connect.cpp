#include <fmt/core.h>

#include "mapper/stages.hpp"

namespace starling::npu {
namespace {

constexpr Index parameter_bytes = 4;
constexpr int in_host = -1;  // in place of a buffer

class Connector {
 public:
  explicit Connector(Mapping& mapping)
      : mapping_(mapping), chip_(mapping.chip), graph_(mapping.graph) {}

  Ledger run(const std::vector<Ends>& fifos) {
    mapping_.buffers.clear();
    mapping_.movers.clear();
    mapping_.hops.clear();
    add_relays();  // first, so that relay r has buffer r
    for (fifo_ = 0; std::cmp_less(fifo_, fifos.size()); ++fifo_) {
      if (fifo().transport == Transport::packets) {
        connect_packets(fifos[fifo_]);
      } else if (chip_.has_streams()) {
        connect_by_stream(fifos[fifo_].producers[0], fifos[fifo_].consumers);
      } else {
        connect_by_pipes(fifos[fifo_].producers[0], fifos[fifo_].consumers);
      }
    }
    add_cores();
    if (chip_.has_streams()) number_movers();
    for (std::size_t buffer = 0; buffer < mapping_.buffers.size(); ++buffer) charge_buffer(buffer);
    return std::move(ledger_);
  }

 private:
  const Fifo& fifo() const { return graph_.fifos[fifo_]; }

  Tile tile_of(const End& end) const {
    return end.kind == End::Kind::kernel ? mapping_.kernels[end.node].tile
                                         : mapping_.relays[end.node];
  }

  const Pattern& tap_of(const End& end, bool produces) const {
    const Relay& relay = graph_.relays[end.node];
    return (produces ? relay.outputs : relay.inputs)[end.port].pattern;
  }

  /// Whether the end's buffer holds the FIFO's blocks just as they are, so a core can use them.
  bool is_plain(const End& end, bool produces) const {
    if (end.kind != End::Kind::relay) return end.kind == End::Kind::kernel;
    const Pattern& tap = tap_of(end, produces);
    return tap.loops.empty() && tap.run == fifo().block && tap.run == graph_.relays[end.node].block;
  }

  /// A ring has a lock for each side. A relay has a pair for each part, and fused kernels need
  /// none.
  void charge_buffer(std::size_t index) {
    const Buffer& buffer = mapping_.buffers[index];
    const TileKind& kind = chip_.kind_at(buffer.tile);
    const Memory& memory = kind.memories[buffer.memory];
    ledger_.charge(buffer.tile, "bytes of " + memory.name + " memory", buffer.pitch * buffer.depth,
                   memory.bytes,
                   fmt::format("{} ({} x {} B)", buffer.name, buffer.depth, buffer.pitch));
    Index parts = buffer.use == Buffer::Use::fifo ? 1 : 0;
    if (buffer.use == Buffer::Use::relay) {
      parts = std::max(std::ssize(graph_.relays[index].inputs),
                       std::ssize(graph_.relays[index].outputs));
    }
    if (parts > 0 && kind.locks > 0)
      ledger_.charge(buffer.tile, "locks", 2 * parts, kind.locks, buffer.name);
  }

  int add_buffer(Buffer buffer) {
    buffer.pitch = round_up(buffer.block, 4);
    mapping_.buffers.push_back(std::move(buffer));
    return narrow<int>(mapping_.buffers.size() - 1);
  }

  int add_ring(Tile tile, int memory = 0) {
    return add_buffer({fifo().name, Buffer::Use::fifo, tile, memory, fifo().block, 1});
  }

  void add_relays() {
    for (std::size_t k = 0; k < graph_.relays.size(); ++k) {
      const Relay& relay = graph_.relays[k];
      add_buffer({relay.name, Buffer::Use::relay, mapping_.relays[k], 0, relay.block, relay.depth});
    }
  }

  void add_cores() {
    std::map<Tile, Index> stacks;
    for (std::size_t k = 0; k < graph_.kernels.size(); ++k) {
      const Kernel& kernel = graph_.kernels[k];
      const Tile tile = mapping_.kernels[k].tile;
      const TileKind& kind = chip_.kind_at(tile);
      Index& stack = stacks[tile];
      stack = std::max(stack, kernel.stack_bytes > 0 ? kernel.stack_bytes : kind.stack_bytes);
      if (kernel.state_bytes > 0) {
        mapping_.kernels[k].state =
            add_buffer({kernel.name + " state", Buffer::Use::state, tile, 0, kernel.state_bytes});
      }
      if (const Index bytes = parameter_bytes * std::ssize(kernel.parameters); bytes > 0) {
        add_buffer({kernel.name + " parameters", Buffer::Use::state, tile, 0, bytes});
      }
      if (kernel.program_bytes > 0 && kind.program_bytes > 0) {
        ledger_.charge(tile, "bytes of program memory", kernel.program_bytes, kind.program_bytes,
                       kernel.name);
      }
    }
    for (const auto& [at, bytes] : stacks) {
      if (bytes > 0) add_buffer({"stack", Buffer::Use::stack, at, 0, bytes});
    }
  }

  /// Makes a kernel's port use the buffer, which grows to the depth that the port asks for.
  int attach(const End& end, bool produces, int buffer) {
    const Kernel& kernel = graph_.kernels[end.node];
    PlacedKernel& placed = mapping_.kernels[end.node];
    (produces ? placed.outputs : placed.inputs)[end.port] = buffer;
    const int asked = (produces ? kernel.outputs : kernel.inputs)[end.port].depth;
    Buffer& ring = mapping_.buffers[buffer];
    if (ring.use == Buffer::Use::relay) {
      ring.depth = std::max(ring.depth, asked);
    } else {
      ring.depth = std::max(ring.depth, asked > 0 ? asked : fifo().depth);
    }
    return buffer;
  }

  /// On a device with pipes, the memory in which a kernel expects this port's blocks.
  int memory_of(const End& end, bool produces) const {
    if (end.kind == End::Kind::relay) return 0;
    return chip_.kind_at(tile_of(end)).memory_of(end.port, produces);
  }

  /// The buffer of an end that shares with no other.
  int own_buffer(const End& end, bool produces) {
    if (end.kind == End::Kind::transfer) return in_host;
    if (end.kind == End::Kind::relay) return end.node;
    return attach(end, produces, add_ring(tile_of(end), memory_of(end, produces)));
  }

  Mover& add_mover(const End& end, bool sends, int buffer) {
    Mover mover{.sends = sends, .fifo = fifo_, .blocks = end.blocks, .buffer = buffer};
    if (buffer == in_host) {
      mover.transfer = end.node;
    } else {
      mover.tile = mapping_.buffers[buffer].tile;
      mover.pattern = end.kind == End::Kind::relay ? tap_of(end, sends) : Pattern{0, fifo().block};
      mover.pace = {chip_.streams.bytes_per_cycle, chip_.kind_at(mover.tile).block_cycles};
    }
    return mapping_.movers.emplace_back(std::move(mover));
  }

  void connect_packets(const Ends& ends) {
    const Index ids = std::max(std::ssize(ends.producers), std::ssize(ends.consumers));
    if (!chip_.has_streams()) {
      refuse(chip_, {std::nullopt, "packet ids", ids, 0},
             fmt::format("it has no streams, so give each end of '{}' a FIFO", fifo().name));
    }
    for (const bool sends : {true, false}) {
      int id = 0;
      for (const End& end : sends ? ends.producers : ends.consumers) {
        add_mover(end, sends, own_buffer(end, sends)).packet_id = id++;
      }
    }
    if (ids > chip_.streams.packet_ids) {
      refuse(chip_, {std::nullopt, "packet ids on one stream", ids, chip_.streams.packet_ids},
             fmt::format("divide the ends of '{}' among several FIFOs", fifo().name));
    }
  }

  bool can_share(const End& consumer, Tile memory) const {
    return fifo().transport != Transport::stream && consumer.kind == End::Kind::kernel &&
           chip_.addresses(tile_of(consumer), memory);
  }

  /// A kernel writes to its own memory, unless only a consumer's is in reach of both.
  Tile home_of(const End& producer, const std::vector<End>& consumers) const {
    const Tile own = tile_of(producer);
    if (std::ranges::any_of(consumers, [&](const End& end) { return can_share(end, own); })) {
      return own;
    }
    for (const End& end : consumers) {
      if (end.kind != End::Kind::kernel) continue;
      if (can_share(end, tile_of(end)) && chip_.addresses(own, tile_of(end))) return tile_of(end);
    }
    return own;
  }

  /// Lets a kernel write straight into the relay that is its only consumer, if it can.
  bool fills_relay(const End& producer, const std::vector<End>& consumers) {
    const End& relay = consumers[0];
    if (producer.kind != End::Kind::kernel || consumers.size() > 1 ||
        relay.kind != End::Kind::relay || !is_plain(relay, false) ||
        fifo().transport == Transport::stream || memory_of(producer, true) != 0 ||
        !chip_.addresses(tile_of(producer), tile_of(relay))) {
      return false;
    }
    attach(producer, true, relay.node);
    return true;
  }

  void mark_if_fused(const End& producer, const std::vector<End>& consumers, int source) {
    const auto on_same_core = [&](const End& end) {
      return end.kind == End::Kind::kernel && tile_of(end) == tile_of(producer);
    };
    if (producer.kind == End::Kind::kernel && std::ranges::all_of(consumers, on_same_core)) {
      mapping_.buffers[source].use = Buffer::Use::fused;
    }
  }

  void connect_by_stream(const End& producer, const std::vector<End>& consumers) {
    if (fills_relay(producer, consumers)) return;
    const int source = producer.kind == End::Kind::kernel
                           ? attach(producer, true, add_ring(home_of(producer, consumers)))
                           : own_buffer(producer, true);
    std::map<Tile, int> copies;  // fused kernels receive a multicast once
    bool streams = false;
    for (const End& end : consumers) {
      if (is_plain(producer, true) && can_share(end, mapping_.buffers[source].tile)) {
        attach(end, false, source);
        continue;
      }
      if (!std::exchange(streams, true)) add_mover(producer, true, source);
      if (end.kind == End::Kind::kernel) {
        const auto [copy, is_new] = copies.try_emplace(tile_of(end));
        if (is_new) add_mover(end, false, copy->second = add_ring(tile_of(end)));
        attach(end, false, copy->second);
      } else {
        add_mover(end, false, own_buffer(end, false));
      }
      if (fifo().transport == Transport::shared) {
        ledger_.charge(mapping_.movers.back().tile, "ways to share a memory that it cannot address",
                       1, 0, fifo().name);
      }
    }
    if (!streams) mark_if_fused(producer, consumers, source);
  }

  void add_pipe(const End& producer, int source, const End& consumer, int target) {
    if (source == in_host && target == in_host) {
      throw InputError(fmt::format("FIFO '{}': on {} data must pass through a core; add a relay",
                                   fifo().name, chip_.name));
    }
    const Tile tile = mapping_.buffers[std::max(source, target)].tile;
    const TileKind& kind = chip_.kind_at(tile);
    const auto name_of = [&](int buffer) {
      return buffer == in_host ? std::string(global_memory)
                               : kind.memories[mapping_.buffers[buffer].memory].name;
    };
    const bool adds = target == in_host && graph_.writes[consumer.node].accumulate != Accumulate{};
    const auto pipe = std::ranges::find_if(kind.pipes, [&](const Pipe& way) {
      return way.from == name_of(source) && way.to == name_of(target) && (way.atomic_add || !adds);
    });
    if (pipe == kind.pipes.end()) {
      const auto what = fmt::format("{}pipes from {} to {}", adds ? "adding " : "", name_of(source),
                                    name_of(target));
      ledger_.charge(tile, what, 1, 0, fifo().name);
      return;
    }
    for (const bool sends : {true, false}) {
      Mover& mover = add_mover(sends ? producer : consumer, sends, sends ? source : target);
      mover.name = pipe->name;
      mover.tile = tile;
      mover.pace = pipe->pace;
      if (sends) mover.outlet = narrow<int>(mapping_.hops.size());
    }
    mapping_.hops.push_back({tile, fifo_, {}, {narrow<int>(mapping_.movers.size() - 1)}});
  }

  void connect_by_pipes(const End& producer, const std::vector<End>& consumers) {
    if (fills_relay(producer, consumers)) return;
    const int source = own_buffer(producer, true);
    std::vector<int> copies;  // the buffers that hold the FIFO's blocks as they are
    if (is_plain(producer, true)) copies.push_back(source);
    for (const End& end : consumers) {
      const auto copy = std::ranges::find_if(copies, [&](int buffer) {
        return end.kind == End::Kind::kernel && mapping_.buffers[buffer].tile == tile_of(end) &&
               mapping_.buffers[buffer].memory == memory_of(end, false);
      });
      if (copy != copies.end()) {
        attach(end, false, *copy);
        continue;
      }
      const int target = own_buffer(end, false);
      if (end.kind == End::Kind::kernel) copies.push_back(target);
      add_pipe(producer, source, end, target);
    }
    mark_if_fused(producer, consumers, source);
  }

  /// Gives each mover the free channel whose pool has the most descriptors left, deepest first.
  void number_movers() {
    struct Channels {
      std::array<std::vector<int>, 2> taken;  // in and out, by pool
      std::vector<Index> descriptors;
    };
    std::vector<Mover*> order;
    for (Mover& mover : mapping_.movers) {
      if (mover.buffer != in_host) order.push_back(&mover);
    }
    const auto depth_of = [&](const Mover* mover) { return mapping_.buffers[mover->buffer].depth; };
    std::ranges::stable_sort(order, std::greater{}, depth_of);
    std::map<Tile, Channels> tiles;
    for (Mover* mover : order) {
      const TileKind& kind = chip_.kind_at(mover->tile);
      const int pools = kind.descriptor_pools;
      const int movers = mover->sends ? kind.movers_out : kind.movers_in;
      Channels& channels = tiles[mover->tile];
      std::vector<int>& taken = channels.taken[mover->sends];
      taken.resize(pools);
      channels.descriptors.resize(pools);
      const auto rank = [&](int pool) {
        return std::pair(taken[pool] * pools + pool >= movers, channels.descriptors[pool]);
      };
      int pool = 0;
      for (int other = 1; other < pools; ++other) pool = rank(other) < rank(pool) ? other : pool;
      mover->name = fmt::format("{} {}", mover->sends ? "out" : "in", taken[pool]++ * pools + pool);
      channels.descriptors[pool] += depth_of(mover);
      const std::string& user = graph_.fifos[mover->fifo].name;
      ledger_.charge(mover->tile, mover->sends ? "output movers" : "input movers", 1, movers, user);
      if (kind.descriptors == 0) continue;
      ledger_.charge(mover->tile,
                     pools > 1 ? fmt::format("descriptors in pool {}", pool) : "descriptors",
                     depth_of(mover), kind.descriptors / pools, user);
    }
  }

  Mapping& mapping_;
  const Chip& chip_;
  const Graph& graph_;
  Ledger ledger_;
  int fifo_ = 0;  // the one being connected
};

}  // namespace

Ledger connect(Mapping& mapping, const std::vector<Ends>& fifos) {
  return Connector(mapping).run(fifos);
}

}  // namespace starling::npu
