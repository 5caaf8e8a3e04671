#include "simulator/machine.hpp"

#include <fmt/core.h>

#include <numeric>
#include <set>

#include <starling/memory.hpp>

#include "mapper/stages.hpp"

namespace starling::npu {
namespace {

constexpr Index most_block_moves = 4'000'000'000;

class Builder {
 public:
  Builder(Machine& machine, const Mapping& mapping, const Launch& launch)
      : machine_(machine),
        mapping_(mapping),
        chip_(mapping.chip),
        graph_(mapping.graph),
        launch_(launch),
        cleared_at_(graph_.arrays.size()),
        bytes_read_(graph_.arrays.size()) {}

  void run() {
    check_launch();
    add_rings();
    for (const Transfer& read : graph_.reads) {
      for (const Pattern& pattern : read.patterns) {
        bytes_read_[std::size_t(read.array)] += static_cast<double>(pattern.bytes());
      }
    }
    clear_arrays();
    for (std::size_t kernel = 0; kernel < graph_.kernels.size(); ++kernel) add_kernel(kernel);
    for (const Mover& mover : mapping_.movers) mover_claims_.push_back(&add_claim(mover));
    add_streams();
    for (Actor& actor : machine_.actors) enrol(actor);
    for (Actor& actor : machine_.actors) actor.contends = contends(actor);
  }

 private:
  void check_launch() const {
    for (const auto& [name, values] : launch_.parameters) {
      const auto kernel = std::ranges::find(graph_.kernels, name, &Kernel::name);
      if (kernel == graph_.kernels.end()) {
        throw InputError(fmt::format("the graph has no kernel '{}' to take parameters", name));
      }
      if (values.size() != kernel->parameters.size()) {
        throw InputError(fmt::format("kernel '{}' takes {} parameters, not {}", name,
                                     kernel->parameters.size(), values.size()));
      }
    }
    double moves = 0;
    for (const Mover& mover : mapping_.movers) moves += static_cast<double>(mover.blocks);
    for (const PlacedKernel& kernel : mapping_.kernels)
      moves += static_cast<double>(kernel.firings);
    if (moves > most_block_moves) {
      throw InputError(fmt::format(
          "a run would take {:.2g} firings and block moves, and the limit is {:.0g}; use larger "
          "blocks or a smaller problem",
          moves, static_cast<double>(most_block_moves)));
    }
  }

  template <class Byte>
  Byte* bound(const std::map<ArrayId, std::span<Byte>>& arrays, ArrayId id, const char* as) const {
    if (launch_.timing_only) return nullptr;
    const Array& array = graph_.arrays[std::size_t(id)];
    const auto found = arrays.find(id);
    if (found == arrays.end()) {
      throw InputError(fmt::format("the launch lacks the {} array '{}'", as, array.name));
    }
    if (std::cmp_less(found->second.size(), array.bytes)) {
      throw InputError(fmt::format("array '{}' has {} bytes, but the launch gives only {}",
                                   array.name, array.bytes, found->second.size()));
    }
    return found->second.data();
  }

  void add_rings() {
    const auto key_of = [](const Buffer& buffer) { return std::pair(buffer.tile, buffer.memory); };
    if (!launch_.timing_only) {
      std::map<std::pair<Tile, int>, Index> tops;
      for (const Buffer& buffer : mapping_.buffers) {
        Index& top = tops[key_of(buffer)];
        top = std::max(top, buffer.address + buffer.pitch * buffer.depth);
      }
      Index total = 0;
      for (const auto& [key, top] : tops) total += top;
      if (total > Index{64} << 20 && total > available_memory()) {
        throw InputError(fmt::format("the tiles' buffers take {}, more than this node has free",
                                     size_text(static_cast<double>(total))));
      }
      for (const auto& [key, top] : tops) machine_.memories.try_emplace(key, 1, top, std::byte{});
    }
    for (const Buffer& buffer : mapping_.buffers) {
      Ring& ring = machine_.rings.emplace_back(Ring{&buffer});
      if (!launch_.timing_only) ring.bytes = &machine_.memories[key_of(buffer)](0, buffer.address);
      ring.slots.resize(buffer.depth);
      ring.open[filling] = buffer.depth;
    }
  }

  Unit& unit(std::optional<Tile> tile, const std::string& name, Track::Kind kind) {
    const std::string full =
        tile ? fmt::format("{} {} {}", chip_.kind_at(*tile).name, text_of(*tile), name) : name;
    Unit*& found = units_[full];
    if (found == nullptr) found = &machine_.units.emplace_back(Unit{{full, kind, tile}});
    return *found;
  }

  Unit& main_memory(bool reads) {
    return unit({}, reads ? "main memory reads" : "main memory writes", Track::Kind::memory);
  }

  void clear_arrays() {
    for (std::size_t index = 0; index < graph_.arrays.size(); ++index) {
      const Index bytes = graph_.arrays[index].bytes;
      if (!graph_.arrays[index].cleared) continue;
      const auto [mover, shared] = cost_of(chip_.main_memory, {true, 1, bytes, bytes, bytes});
      main_memory(false).busy += shared;
      cleared_at_[index] = main_memory(false).free = machine_.cleared += std::max(mover, shared);
      if (std::byte* data = bound(launch_.outputs, ArrayId(index), "output")) {
        std::fill_n(data, bytes, std::byte{});
      }
    }
  }

  void add_kernel(std::size_t index) {
    const Kernel& kernel = graph_.kernels[index];
    const PlacedKernel& placed = mapping_.kernels[index];
    if (!kernel.body && !launch_.timing_only) {
      throw InputError(
          fmt::format("kernel '{}' has no body, so it can only be timed", kernel.name));
    }
    Actor& actor = machine_.actors.emplace_back(Actor{narrow<int>(index), placed.firings});
    actor.kernel = &kernel;
    actor.core = &unit(placed.tile, "core", Track::Kind::core);
    const auto given = launch_.parameters.find(kernel.name);
    actor.parameters = given == launch_.parameters.end() ? kernel.parameters : given->second;
    if (placed.state >= 0 && !launch_.timing_only) {
      actor.state = {machine_.rings[placed.state].bytes, narrow<std::size_t>(kernel.state_bytes)};
    }
    Step& step = actor.round.emplace_back();
    for (const Turn side : {emptying, filling}) {
      const std::vector<Port>& ports = side == emptying ? kernel.inputs : kernel.outputs;
      for (std::size_t port = 0; port < ports.size(); ++port) {
        Ring& ring = machine_.rings.at((side == emptying ? placed.inputs : placed.outputs)[port]);
        const Claim claim{.ring = &ring, .side = side, .hold = ports[port].hold};
        step.parties.push_back({&machine_.claims.emplace_back(claim)});
        ring.users[side].push_back(&actor);
      }
    }
  }

  Stretch stretch_of(const Mover& mover, const Pattern& pattern, Index start) const {
    const Transfer& transfer = transfer_of(mapping_, mover);
    const Index block = graph_.fifos[mover.fifo].block;
    const Index array = graph_.arrays[std::size_t(transfer.array)].bytes;
    const Index run = std::min(pattern.run, block);
    const Index stride =
        pattern.run > block || pattern.loops.empty() ? run : pattern.loops.back().stride;
    const double reads = bytes_read_[std::size_t(transfer.array)] / static_cast<double>(array);
    const Access access{!mover.sends, divide_up(block, run), run, stride,
                        array,        std::max(reads, 1.0)};
    return {start + pattern.bytes(),
            mover.gateway < 0 ? pattern.bytes()
                              : descriptor_bytes(pattern, chip_.gateways[mover.gateway]),
            cost_of(chip_.main_memory, access)};
  }

  HostEnd& add_host_end(const Mover& mover) {
    const Transfer& transfer = transfer_of(mapping_, mover);
    HostEnd& host = machine_.host_ends.emplace_back(HostEnd{&transfer});
    for (const Pattern& pattern : transfer.patterns) {
      const Index start = host.stretches.empty() ? 0 : host.stretches.back().end;
      host.stretches.push_back(stretch_of(mover, pattern, start));
    }
    host.pace = mover.pace;
    host.memory = &main_memory(mover.sends);
    if (!mover.sends || launch_.outputs.contains(transfer.array)) {
      host.target = bound(launch_.outputs, transfer.array, "output");
    }
    host.source = host.target;
    if (mover.sends && (host.source == nullptr || launch_.inputs.contains(transfer.array))) {
      host.source = bound(launch_.inputs, transfer.array, "input");
    }
    return host;
  }

  Claim& add_claim(const Mover& mover) {
    const Fifo& fifo = graph_.fifos[mover.fifo];
    Claim& claim = machine_.claims.emplace_back();
    claim.side = mover.sends ? emptying : filling;
    claim.unit = &unit(mover.tile, mover.name, Track::Kind::mover);
    double rate = mover.pace.bytes_per_cycle;
    if (chip_.has_streams() && (rate == 0 || rate > chip_.streams.bytes_per_cycle)) {
      rate = chip_.streams.bytes_per_cycle;
    }
    claim.cycles =
        mover.pace.block_cycles + (rate > 0 ? static_cast<double>(fifo.block) / rate : 0);
    if (mover.buffer >= 0) {
      claim.ring = &machine_.rings.at(mover.buffer);
      claim.hold = mover.pattern.bytes() / fifo.block;
      claim.walk = Walk({&mover.pattern, 1});
      if (reach(mover.pattern) > claim.ring->buffer->block) {
        throw Error(fmt::format("a mover of FIFO '{}' overruns its buffer", fifo.name));
      }
    } else {
      claim.host = &add_host_end(mover);
      claim.walk = Walk(claim.host->transfer->patterns);
      claim.not_before = cleared_at_[std::size_t(claim.host->transfer->array)];
    }
    return claim;
  }

  /// Follows the switches from a sender to the movers that take packets of this id.
  Step follow(int sender, int id, Actor& actor) {
    Step step{{{&joined(sender, actor)}}};
    const Streams& streams = chip_.streams;
    std::vector<std::pair<int, double>> open{{mapping_.movers[sender].outlet, streams.port_cycles}};
    for (std::size_t visited = 0; !open.empty(); ++visited) {
      if (visited > mapping_.hops.size()) throw Error("the switches are set in a loop");
      const auto [index, latency] = open.back();
      open.pop_back();
      const Hop& hop = mapping_.hops.at(index);
      for (const int next : hop.hops) open.emplace_back(next, latency + streams.hop_cycles);
      for (const int mover : hop.movers) {
        if (mapping_.movers.at(mover).packet_id != id) continue;
        step.parties.push_back({&joined(mover, actor), latency});
      }
    }
    return step;
  }

  Claim& joined(int mover, Actor& actor) {
    Claim& claim = *mover_claims_[mover];
    if (actor.fifo->block != graph_.fifos[mapping_.movers[mover].fifo].block) {
      throw Error(fmt::format("FIFO '{}' is routed to blocks of another size", actor.fifo->name));
    }
    if (claim.ring != nullptr && joined_.insert(mover).second) {
      claim.ring->users[claim.side].push_back(&actor);
    }
    return claim;
  }

  void add_stream(int fifo, const std::vector<int>& senders, std::size_t ids) {
    Actor& actor = machine_.actors.emplace_back(Actor{narrow<int>(graph_.kernels.size()) + fifo});
    actor.fifo = &graph_.fifos[fifo];
    for (const int sender : senders) actor.steps += mapping_.movers[sender].blocks;
    for (std::size_t turn = 0; turn < std::lcm(senders.size(), ids); ++turn) {
      actor.round.push_back(follow(senders[turn % senders.size()], narrow<int>(turn % ids), actor));
    }
    if (actor.fifo->transport != Transport::packets) return;
    const Streams& streams = chip_.streams;
    actor.packet_cycles =
        streams.packet_cycles + static_cast<double>(streams.header_bytes) / streams.bytes_per_cycle;
  }

  void add_streams() {
    std::map<int, std::pair<std::vector<int>, std::size_t>> packets;  // senders and receivers
    for (int index = 0; std::cmp_less(index, mapping_.movers.size()); ++index) {
      const Mover& mover = mapping_.movers[index];
      if (graph_.fifos[mover.fifo].transport != Transport::packets) {
        if (mover.sends) add_stream(mover.fifo, {index}, 1);
      } else if (mover.sends) {
        packets[mover.fifo].first.push_back(index);
      } else {
        ++packets[mover.fifo].second;
      }
    }
    for (const auto& [fifo, ends] : packets) add_stream(fifo, ends.first, ends.second);
    for (Ring& ring : machine_.rings) {
      for (Ring::Slot& slot : ring.slots) slot.users = narrow<int>(ring.users[filling].size());
    }
  }

  template <class Visit>
  static void for_units(const Actor& actor, Visit visit) {
    if (actor.core != nullptr) return visit(*actor.core, false);
    for (const Step& step : actor.round) {
      for (const auto& [claim, latency] : step.parties) visit(*claim->unit, claim->host != nullptr);
    }
  }

  static void enrol(const Actor& actor) {
    for_units(actor, [&](Unit& unit, bool) {
      unit.shared = unit.shared || (unit.user != nullptr && unit.user != &actor);
      unit.user = &actor;
    });
  }

  static bool contends(const Actor& actor) {
    bool found = false;
    for_units(actor, [&](Unit& unit, bool at_host) { found = found || unit.shared || at_host; });
    return found;
  }

  Machine& machine_;
  const Mapping& mapping_;
  const Chip& chip_;
  const Graph& graph_;
  const Launch& launch_;
  std::vector<double> cleared_at_;  // by array
  std::vector<double> bytes_read_;
  std::map<std::string, Unit*> units_;
  std::vector<Claim*> mover_claims_;
  std::set<int> joined_;
};

}  // namespace

Machine::Machine(const Mapping& mapping, const Launch& launch) {
  Builder(*this, mapping, launch).run();
}

}  // namespace starling::npu
