#pragma once

// The state of a simulated array during one run. Times are in cycles from the end of the launch.

#include <array>
#include <deque>

#include <npu/mapping.hpp>

#include "pattern.hpp"

namespace starling::npu {

struct Actor;

/// The two sides of a ring. A block is on one of them at any time.
enum Turn : std::uint8_t { filling, emptying };

/// A buffer with its locks.
struct Ring {
  struct Slot {
    double since = 0;  ///< When it came to the side that it is on.
    double until = 0;  ///< The latest time at which a user let go of it.
    int users = 0;     ///< Those on this side who have yet to.
  };

  const Buffer* buffer = nullptr;
  std::byte* bytes = nullptr;
  std::vector<Slot> slots;
  std::array<Index, 2> open{};  ///< By side: the blocks before this one may be taken.
  std::array<std::vector<Actor*>, 2> users;
};

/// A core, a mover or main memory, which does one thing at a time.
struct Unit {
  Track track;
  double free = 0;
  double busy = 0;
  const Actor* user = nullptr;
  bool shared = false;
};

/// The host's end of a transfer, over one of its patterns.
struct Stretch {
  Index end = 0;  ///< In bytes of the whole transfer.
  Index descriptor_bytes = 0;
  AccessCost cost;
};

struct HostEnd {
  const Transfer* transfer = nullptr;
  std::vector<Stretch> stretches;
  std::size_t stretch = 0;
  Index position = 0;
  Index next_descriptor = 0;
  Pace pace;
  Unit* memory = nullptr;
  const std::byte* source = nullptr;
  std::byte* target = nullptr;
  Bytes addends;  ///< What an accumulating write has delivered.
};

/// An actor's place in a ring, or in the host's memory.
struct Claim {
  Ring* ring = nullptr;
  Turn side = filling;
  int slot = 0;
  Index block = 0;
  Index hold = 1;  ///< The steps for which it keeps a block.
  Index step = 0;
  double not_before = 0;

  // Of a mover only.
  HostEnd* host = nullptr;
  Unit* unit = nullptr;
  double cycles = 0;  ///< For one block.
  Walk walk;

  std::byte* bytes() const { return ring->bytes + slot * ring->buffer->pitch; }
};

/// The ends that take part in one step, and the cycles that the bytes take to reach each.
struct Step {
  struct Party {
    Claim* claim = nullptr;
    double latency = 0;
  };

  std::vector<Party> parties;  ///< Of a stream: the sender, then the receivers.
};

/// A kernel on its core, or a stream between its movers.
struct Actor {
  int label = 0;
  Index steps = 0;
  Index done = 0;
  std::vector<Step> round;  ///< One step, or for packets one for each turn.
  std::size_t turn = 0;
  std::size_t granted = 0;  ///< The parties of this step that are ready.
  double ready = 0;
  const Ring* awaited = nullptr;
  bool contends = false;  ///< For a unit, so that its steps must be taken in the order of time.

  const Kernel* kernel = nullptr;
  Unit* core = nullptr;
  std::span<std::byte> state;
  std::span<const double> parameters;

  const Fifo* fifo = nullptr;
  double packet_cycles = 0;
};

/// Built from the mapping's addresses and switch settings. It must not be moved.
struct Machine {
  Machine(const Mapping& mapping, const Launch& launch);
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;

  std::map<std::pair<Tile, int>, Grid<std::byte>> memories;
  std::vector<Ring> rings;
  std::deque<Unit> units;
  std::deque<HostEnd> host_ends;
  std::deque<Claim> claims;
  std::deque<Actor> actors;
  double cleared = 0;  ///< When the last array has been zeroed.
};

/// Throws Deadlock if an actor has steps left.
void require_finished(const Machine& machine);

}  // namespace starling::npu
