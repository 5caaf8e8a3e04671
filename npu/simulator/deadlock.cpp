#include <fmt/core.h>

#include "simulator/machine.hpp"

namespace starling::npu {
namespace {

constexpr std::size_t most_waits = 12;

const Claim& awaited_by(const Actor& actor) {
  return *actor.round[actor.turn].parties[actor.granted].claim;
}

std::string name_of(const Actor& actor) {
  if (actor.kernel != nullptr) {
    return fmt::format("kernel '{}' on {}", actor.kernel->name, text_of(*actor.core->track.tile));
  }
  const char* kind = actor.fifo->transport == Transport::packets ? "packet stream"
                     : actor.round[0].parties.size() > 2         ? "multicast"
                                                                 : "stream";
  return fmt::format("{} '{}'", kind, actor.fifo->name);
}

/// Who has yet to let go of the block that the claim waits for.
const Actor* holder_of(const Claim& waiting) {
  const Ring& ring = *waiting.ring;
  const Turn other = waiting.side == filling ? emptying : filling;
  const Index block = waiting.side == filling ? waiting.block - ring.buffer->depth : waiting.block;
  for (const Actor* actor : ring.users[other]) {
    for (const Step& step : actor->round) {
      for (const auto& [claim, latency] : step.parties) {
        if (claim->ring == &ring && claim->side == other && claim->block <= block) return actor;
      }
    }
  }
  return nullptr;
}

std::string wait_of(const Actor& actor) {
  const Claim& claim = awaited_by(actor);
  const Buffer& buffer = *claim.ring->buffer;
  const Index full = claim.ring->open[emptying] - (claim.ring->open[filling] - buffer.depth);
  return fmt::format("{} waits for {} '{}' at {}, {} of {} full", name_of(actor),
                     claim.side == filling ? "room in" : "a block of", buffer.name,
                     text_of(buffer.tile), full, buffer.depth);
}

bool is_stuck(const Actor& actor) {
  return actor.done < actor.steps;
}

}  // namespace

void require_finished(const Machine& machine) {
  const auto first = std::ranges::find_if(machine.actors, is_stuck);
  if (first == machine.actors.end()) return;
  std::vector<const Actor*> chain;
  const Actor* next = &*first;
  while (next != nullptr && is_stuck(*next) && std::ranges::count(chain, next) == 0) {
    chain.push_back(next);
    next = holder_of(awaited_by(*next));
  }
  const bool is_cycle = next != nullptr && is_stuck(*next);
  if (is_cycle) chain.erase(chain.begin(), std::ranges::find(chain, next));

  std::string message = is_cycle ? "deadlock, in a cycle of waits:" : "deadlock, as no data comes:";
  const Buffer* full = nullptr;
  for (std::size_t k = 0; k < chain.size(); ++k) {
    if (k < most_waits) message += (k > 0 ? " -> " : " ") + wait_of(*chain[k]);
    if (awaited_by(*chain[k]).side == filling) full = awaited_by(*chain[k]).ring->buffer;
  }
  if (chain.size() > most_waits) message += fmt::format(" -> {} more", chain.size() - most_waits);
  if (is_cycle) message += " -> " + name_of(*next);
  message += full != nullptr ? fmt::format("; deepen '{}' at {}", full->name, text_of(full->tile))
                             : "; one of these must be able to start without the others";
  throw Deadlock(message);
}

}  // namespace starling::npu
