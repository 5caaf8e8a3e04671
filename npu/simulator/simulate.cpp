// Each block carries the time at which it was let go, so an actor that has its units to itself can
// step as soon as its blocks exist, whatever the clock. Only the steps that contend for a unit wait
// in the event queue. It is served when nothing else can move, and every step that follows starts
// no earlier than its first event, so units are granted in the order of time.

#include <fmt/core.h>

#include <cstring>
#include <queue>

#include "limits.hpp"
#include "simulator/machine.hpp"

namespace starling::npu {
namespace {

template <class Number>
void add_to(std::byte* sums, const std::byte* addends, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += sizeof(Number)) {
    std::array<Number, 2> terms{};
    std::memcpy(terms.data(), sums + at, sizeof(Number));
    std::memcpy(&terms[1], addends + at, sizeof(Number));
    terms[0] += terms[1];
    std::memcpy(sums + at, terms.data(), sizeof(Number));
  }
}

/// Clearing arrays takes a launch of its own first.
double launch_us_of(const Mapping& mapping) {
  const bool clears = std::ranges::any_of(mapping.graph.arrays, &Array::cleared);
  return mapping.graph.launch_us.value_or(mapping.chip.launch_us) +
         (clears ? mapping.chip.constant("clear_us", 0) : 0);
}

class Simulator {
 public:
  Simulator(const Mapping& mapping, const Launch& launch)
      : mapping_(mapping),
        machine_(mapping, launch),
        moves_bytes_(!launch.timing_only),
        spans_left_(launch.trace ? most_spans : 0),
        launch_us_(launch_us_of(mapping)),
        end_(machine_.cleared) {}

  Result run() {
    for (Actor& actor : machine_.actors) woken_.push_back(&actor);
    for (drain(); !events_.empty(); drain()) {
      const auto [time, order, actor] = events_.top();
      events_.pop();
      if (const double start = earliest(*actor); start > time) {
        events_.emplace(start, order, actor);  // it keeps its place in the line
      } else {
        take_step(*actor, time);
        advance(*actor);
      }
    }
    require_finished(machine_);
    if (moves_bytes_) apply_atomic_adds();
    return result();
  }

 private:
  void drain() {
    while (!woken_.empty()) {
      std::swap(woken_, running_);
      for (Actor* actor : running_) advance(*actor);
      running_.clear();
    }
  }

  /// Whether every party to the actor's next step has its block. If not, it waits for one.
  static bool acquire(Actor& actor) {
    const auto& parties = actor.round[actor.turn].parties;
    for (; actor.granted < parties.size(); ++actor.granted) {
      const Claim& claim = *parties[actor.granted].claim;
      if (claim.ring == nullptr) {
        actor.ready = std::max(actor.ready, claim.not_before);
      } else if (claim.block < claim.ring->open[claim.side]) {
        actor.ready = std::max(actor.ready, claim.ring->slots[claim.slot].since);
      } else {
        actor.awaited = claim.ring;
        return false;
      }
    }
    return true;
  }

  void release(Claim& claim, double time) {
    if (claim.ring == nullptr || ++claim.step < claim.hold) return;
    Ring& ring = *claim.ring;
    Ring::Slot& slot = ring.slots[claim.slot];
    claim.step = 0;
    ++claim.block;
    if (std::cmp_equal(++claim.slot, ring.slots.size())) claim.slot = 0;
    slot.until = std::max(slot.until, time);
    if (--slot.users > 0) return;
    const Turn other = claim.side == filling ? emptying : filling;
    slot.since = slot.until;
    slot.users = static_cast<int>(ring.users[other].size());
    ++ring.open[other];
    for (Actor* actor : ring.users[other]) {
      if (actor->awaited != &ring) continue;
      actor->awaited = nullptr;
      woken_.push_back(actor);
    }
  }

  static double earliest(const Actor& actor) {
    if (actor.core != nullptr) return std::max(actor.ready, actor.core->free);
    double start = actor.ready;
    for (const auto& party : actor.round[actor.turn].parties) {
      start = std::max(start, party.claim->unit->free);
    }
    return start;
  }

  void advance(Actor& actor) {
    while (actor.done < actor.steps && acquire(actor)) {
      if (actor.contends) {
        events_.emplace(earliest(actor), order_++, &actor);
        return;
      }
      take_step(actor, actor.ready);
    }
  }

  void take_step(Actor& actor, double start) {
    actor.ready = actor.kernel != nullptr ? fire(actor, start) : send(actor, start);
    actor.granted = 0;
    ++actor.done;
    if (++actor.turn == actor.round.size()) actor.turn = 0;
    end_ = std::max(end_, actor.ready);
  }

  void occupy(Unit& unit, const Actor& actor, double start, double end) {
    unit.free = end;
    unit.busy += end - start;
    if (spans_left_ == 0) return;
    --spans_left_;
    unit.track.spans.push_back({actor.label, launch_us_ + mapping_.chip.microseconds(start),
                                launch_us_ + mapping_.chip.microseconds(end)});
  }

  double fire(Actor& actor, double start) {
    const Kernel& kernel = *actor.kernel;
    const auto& parties = actor.round[0].parties;
    if (moves_bytes_) {
      inputs_.clear();
      outputs_.clear();
      for (const auto& [claim, latency] : parties) {
        const std::span block(claim->bytes(), static_cast<std::size_t>(claim->ring->buffer->block));
        claim->side == emptying ? inputs_.push_back(block) : outputs_.push_back(block);
      }
      kernel.body({actor.done, inputs_, outputs_, actor.state, actor.parameters});
    }
    const double cycles = kernel.cycles_of ? kernel.cycles_of(actor.done) : kernel.cycles;
    if (!(cycles >= 0 && cycles <= 1e15)) {
      throw InputError(fmt::format("kernel '{}' cannot take {} cycles", kernel.name, cycles));
    }
    occupy(*actor.core, actor, start, start + cycles);
    for (const auto& party : parties) release(*party.claim, start + cycles);
    return start + cycles;
  }

  /// When a mover that starts a block at `start` is done with the host's memory.
  double finish_at_host(const Claim& claim, const Actor& actor, double start) {
    HostEnd& host = *claim.host;
    double setup = host.transfer->block_cycles + (host.position == 0 ? host.pace.start_cycles : 0);
    const AccessCost cost = host.stretches[host.stretch].cost;
    host.position += actor.fifo->block;
    while (host.next_descriptor < host.position &&
           host.next_descriptor < host.stretches.back().end) {
      if (host.next_descriptor == host.stretches[host.stretch].end) ++host.stretch;
      const Stretch& stretch = host.stretches[host.stretch];
      host.next_descriptor = std::min(host.next_descriptor + stretch.descriptor_bytes, stretch.end);
      setup += host.pace.descriptor_cycles;
    }
    if (host.position == host.stretches[host.stretch].end &&
        host.stretch + 1 < host.stretches.size()) {
      ++host.stretch;
    }
    const double turn = std::max(start, host.memory->free);
    if (cost.shared > 0) occupy(*host.memory, actor, turn, turn + cost.shared);
    return std::max(start + setup + std::max(claim.cycles, cost.mover),
                    cost.shared > 0 ? host.memory->free : 0);
  }

  double send(Actor& actor, double start) {
    const auto& parties = actor.round[actor.turn].parties;
    double end = start;
    for (const auto& [claim, latency] : parties) {
      end = std::max(end, claim->host != nullptr ? finish_at_host(*claim, actor, start)
                                                 : start + claim->cycles);
    }
    end += actor.packet_cycles;
    if (moves_bytes_) carry(parties, actor.fifo->block);
    const Unit* previous = nullptr;  // a pipe is both of its ends
    for (const auto& [claim, latency] : parties) {
      if (claim->unit != previous) occupy(*claim->unit, actor, start, end);
      previous = claim->unit;
      release(*claim, end + latency);
      end_ = std::max(end_, end + latency);
    }
    return end;
  }

  /// Reads a block from the sender's memory onto the wire, and from there into each receiver's.
  void carry(std::span<const Step::Party> parties, Index block) {
    Claim& sender = *parties[0].claim;
    const std::byte* source = sender.host != nullptr ? sender.host->source : sender.bytes();
    if (wire_.columns() < block) wire_.reshape(1, block);
    std::byte* wire = &wire_(0, 0);
    sender.walk.advance(block, [&](Index offset, std::size_t length) {
      wire = std::copy_n(source + offset, length, wire);
    });
    for (const auto& [claim, latency] : parties.subspan(1)) {
      wire = &wire_(0, 0);
      if (claim->host != nullptr && claim->host->transfer->accumulate != Accumulate::none) {
        claim->host->addends.insert(claim->host->addends.end(), wire, wire + block);
        continue;
      }
      std::byte* target = claim->host != nullptr ? claim->host->target : claim->bytes();
      claim->walk.advance(block, [&](Index offset, std::size_t length) {
        std::memcpy(target + offset, wire, length);
        wire += length;
      });
    }
  }

  /// Hardware leaves the order of atomic adds open. Here it is that of the graph's writes.
  void apply_atomic_adds() {
    std::vector<const HostEnd*> ends;
    ends.reserve(machine_.host_ends.size());
    for (const HostEnd& host : machine_.host_ends) ends.push_back(&host);
    std::ranges::stable_sort(ends, {}, &HostEnd::transfer);
    for (const HostEnd* host : ends) {
      const std::byte* addends = host->addends.data();
      const auto add =
          host->transfer->accumulate == Accumulate::float32 ? add_to<float> : add_to<std::uint32_t>;
      Walk(host->transfer->patterns)
          .advance(std::ssize(host->addends), [&](Index offset, std::size_t length) {
            add(host->target + offset, addends, length);
            addends += length;
          });
    }
  }

  Result result() {
    const Chip& chip = mapping_.chip;
    Result result{launch_us_ + chip.microseconds(end_), launch_us_, end_};
    for (const Kernel& kernel : mapping_.graph.kernels) result.labels.push_back(kernel.name);
    for (const Fifo& fifo : mapping_.graph.fifos) result.labels.push_back(fifo.name);
    for (Unit& unit : machine_.units) {
      unit.track.busy_us = chip.microseconds(unit.busy);
      unit.track.utilisation = end_ > 0 ? unit.busy / end_ : 0;
      result.tracks.push_back(std::move(unit.track));
    }
    result.bottleneck = bottleneck(result);
    return result;
  }

  /// Movers count as busy while they wait for main memory, so it takes the blame in a near tie.
  std::string bottleneck(const Result& result) const {
    const auto busiest = std::ranges::max_element(result.tracks, {}, [](const Track& track) {
      return track.busy_us * (track.kind == Track::Kind::memory ? 1.1 : 1);
    });
    const Actor* user = machine_.units[busiest - result.tracks.begin()].user;
    const bool shared = machine_.units[busiest - result.tracks.begin()].shared;
    std::string text =
        fmt::format("{}{}, busy {:.0f}% of the time after the launch", busiest->name,
                    user != nullptr && !shared ? " with '" + result.labels[user->label] + "'" : "",
                    100 * busiest->utilisation);
    if (2 * result.launch_us <= result.modelled_us) return text;
    return fmt::format("the launch, {:.0f}% of the time; then {}",
                       100 * result.launch_us / result.modelled_us, text);
  }

  using Event = std::tuple<double, Index, Actor*>;

  const Mapping& mapping_;
  Machine machine_;
  bool moves_bytes_;
  Index spans_left_;
  double launch_us_;
  double end_;
  Index order_ = 0;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  std::vector<Actor*> woken_;
  std::vector<Actor*> running_;
  std::vector<std::span<const std::byte>> inputs_;
  std::vector<std::span<std::byte>> outputs_;
  Grid<std::byte> wire_;
};

}  // namespace

Result simulate(const Mapping& mapping, const Launch& launch) {
  return Simulator(mapping, launch).run();
}

}  // namespace starling::npu
