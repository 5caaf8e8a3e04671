#include <fmt/core.h>

#include "mapper/stages.hpp"
#include "pattern.hpp"

namespace starling::npu {
namespace {

constexpr int most_placements = 4;

bool holds_patterns(const Gateway& gateway, const Transfer& transfer) {
  return transfer.refilled || std::ranges::all_of(transfer.patterns, [&](const Pattern& pattern) {
           return descriptor_bytes(pattern, gateway) == pattern.bytes();
         });
}

bool is_chosen(const Gateway& gateway, const Transfer& transfer) {
  return (transfer.gateway.empty() || transfer.gateway == gateway.name) &&
         (!transfer.column || std::ranges::count(gateway.columns, *transfer.column) > 0);
}

void require_gateway(const Chip& chip, const Transfer& transfer) {
  const auto& gateways = chip.gateways;
  if (std::ranges::any_of(gateways, [&](auto& gateway) { return serves(gateway, transfer); }))
    return;
  const auto chosen =
      std::ranges::find_if(gateways, [&](auto& gateway) { return is_chosen(gateway, transfer); });
  if (chosen == gateways.end()) {
    throw InputError(fmt::format(
        "'{}': {} has no gateway{}{}; choose another, or leave the choice to the mapper",
        transfer.name, chip.name, transfer.gateway.empty() ? "" : " '" + transfer.gateway + "'",
        transfer.column ? fmt::format(" in column {}", *transfer.column) : ""));
  }
  if (holds_patterns(*chosen, transfer)) {
    throw InputError(fmt::format("'{}': {} has no atomic add; sum the parts in a kernel",
                                 transfer.name, chip.name));
  }
  throw InputError(fmt::format(
      "'{}': a {} descriptor of {} holds {} dimensions, repeated at most {} times, with strides "
      "of at most {} bytes, and the pattern needs more; let the host refill the descriptors",
      transfer.name, chosen->name, chip.name, chosen->dimensions, chosen->repeats,
      chosen->stride_bytes));
}

void require_words(const Chip& chip, const std::string& owner, const Pattern& pattern) {
  const Index word = chip.word_bytes;
  if (pattern.offset % word == 0 && pattern.run % word == 0 &&
      std::ranges::all_of(pattern.loops, [&](auto loop) { return loop.stride % word == 0; })) {
    return;
  }
  throw InputError(fmt::format(
      "'{}': the movers of {} work in words of {} bytes; make each block, offset, run and stride "
      "a multiple of that",
      owner, chip.name, word));
}

void check_mover(const Mapping& mapping, const Mover& mover) {
  const Chip& chip = mapping.chip;
  const Fifo& fifo = mapping.graph.fifos[mover.fifo];
  require_words(chip, fifo.name, {0, fifo.block});
  if (mover.transfer >= 0) {
    const Transfer& transfer = transfer_of(mapping, mover);
    for (const Pattern& pattern : transfer.patterns) require_words(chip, transfer.name, pattern);
    if (chip.has_streams()) require_gateway(chip, transfer);
    return;
  }
  require_words(chip, fifo.name, mover.pattern);
  if (!chip.has_streams()) return;
  const TileKind& kind = chip.kind_at(mover.tile);
  const auto& loops = mover.pattern.loops;
  // A mover can run its descriptor again, so an outermost repeat takes no dimension.
  const bool repeats = !loops.empty() && loops.front().stride == 0;
  const Index dimensions = narrow<Index>(loops.size()) + (repeats ? 0 : 1);
  if (dimensions > kind.dimensions) {
    refuse(chip, {mover.tile, "descriptor dimensions", dimensions, kind.dimensions},
           fmt::format("give FIFO '{}' a pattern of fewer loops", fifo.name));
  }
  const Index bytes = mover.pattern.bytes() / (repeats ? loops.front().count : 1);
  if (kind.descriptor_bytes > 0 && bytes > kind.descriptor_bytes) {
    refuse(chip, {mover.tile, "bytes in one descriptor", bytes, kind.descriptor_bytes},
           fmt::format("give FIFO '{}' smaller blocks", fifo.name));
  }
}

void check_movers(const Mapping& mapping) {
  for (const Mover& mover : mapping.movers) check_mover(mapping, mover);
}

/// Other places for the kernels may leave the streams more room.
void place_again_if_crowded(Mapping& mapping, const std::vector<Ends>& fifos, Ledger& ledger) {
  if (std::ranges::all_of(mapping.graph.kernels,
                          [](auto& kernel) { return kernel.tile.has_value(); }))
    return;
  for (int attempt = 1; attempt < most_placements && ledger.excess() > 0; ++attempt) {
    Ledger tried = place(mapping, fifos, attempt);
    if (tried.excess() > 0) continue;
    check_movers(mapping);
    route(mapping, tried);
    if (tried.excess() < ledger.excess()) ledger = std::move(tried);
  }
}

/// Blocks with the most factors of two come first, which aligns every block without a gap.
void assign_addresses(Mapping& mapping) {
  std::vector<Buffer*> order;
  order.reserve(mapping.buffers.size());
  for (Buffer& buffer : mapping.buffers) order.push_back(&buffer);
  std::ranges::stable_sort(order, std::greater{}, [](const Buffer* buffer) {
    return std::min<Index>(buffer->pitch & -buffer->pitch, 64);
  });
  std::map<std::pair<Tile, int>, Index> tops;
  for (Buffer* buffer : order) {
    Index& top = tops[{buffer->tile, buffer->memory}];
    buffer->address = top;
    top += buffer->pitch * buffer->depth;
  }
}

}  // namespace

const Transfer& transfer_of(const Mapping& mapping, const Mover& mover) {
  return (mover.sends ? mapping.graph.reads : mapping.graph.writes).at(mover.transfer);
}

bool serves(const Gateway& gateway, const Transfer& transfer) {
  return is_chosen(gateway, transfer) && holds_patterns(gateway, transfer) &&
         (transfer.accumulate == Accumulate::none || gateway.atomic_add);
}

Mapping map(Graph graph, const Chip& chip) {
  const std::vector<Ends> fifos = check(graph);
  Mapping mapping{chip, std::move(graph)};
  Ledger ledger = place(mapping, fifos, 0);
  if (ledger.excess() == 0) check_movers(mapping);
  if (chip.has_streams()) {
    charge_crossings(mapping, ledger);
    ledger.enforce(chip);
    route(mapping, ledger);
    place_again_if_crowded(mapping, fifos, ledger);
  }
  ledger.enforce(chip);
  assign_addresses(mapping);
  mapping.ledger = ledger.entries();
  return mapping;
}

}  // namespace starling::npu
