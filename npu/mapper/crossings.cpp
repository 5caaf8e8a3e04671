#include <array>
#include <set>

#include "mapper/stages.hpp"

namespace starling::npu {
namespace {

/// Every stream with ends on both sides of the gap above `row` must cross it in some column. If
/// there are too many, the column that most of them serve is charged.
void charge_gap(const Mapping& mapping, int row, bool northward, Ledger& ledger) {
  const Chip& chip = mapping.chip;
  // The host's ends have no column yet, but do lie in row 0.
  std::vector<std::array<bool, 2>> has_end(mapping.graph.fifos.size());
  for (const Mover& mover : mapping.movers) {
    if ((mover.tile.row <= row) == (mover.sends == northward))
      has_end[mover.fifo][mover.sends] = true;
  }
  std::set<int> crossing;
  std::vector<std::set<int>> columns(chip.columns);
  for (const Mover& mover : mapping.movers) {
    if (!has_end[mover.fifo][0] || !has_end[mover.fifo][1] || mover.tile.row <= row) continue;
    crossing.insert(mover.fifo);
    columns[mover.tile.column].insert(mover.fifo);
  }
  const int from = northward ? row : row + 1;
  const TileKind& kind = chip.kind_at({0, from});
  const int links = northward ? kind.links_north : kind.links_south;
  if (std::ssize(crossing) <= links * chip.columns) return;
  const auto worst = std::ranges::max_element(columns, {}, &std::set<int>::size);
  for (const int fifo : *worst) {
    ledger.charge({narrow<int>(worst - columns.begin()), from},
                  northward ? "streams north in its column" : "streams south in its column", 1,
                  links, mapping.graph.fifos[fifo].name);
  }
}

int movers_of(const Gateway& gateway, bool reads) {
  return reads ? gateway.reads : gateway.writes;
}

/// Transfers that are pinned to a column with one gateway to choose from.
void charge_pinned(const Mapping& mapping, bool reads, Ledger& ledger) {
  Ledger pinned;
  for (const Transfer& transfer : reads ? mapping.graph.reads : mapping.graph.writes) {
    const auto& gateways = mapping.chip.gateways;
    const auto fits = [&](const Gateway& gateway) { return serves(gateway, transfer); };
    if (!transfer.column || std::ranges::count_if(gateways, fits) != 1) continue;
    const Gateway& gateway = *std::ranges::find_if(gateways, fits);
    pinned.charge({*transfer.column, 0}, gateway.name + (reads ? " read movers" : " write movers"),
                  1, movers_of(gateway, reads), transfer.name);
  }
  for (const Entry& entry : pinned.entries()) {
    if (entry.used <= entry.available) continue;
    for (const std::string& user : entry.users) {
      ledger.charge(entry.tile, entry.resource, 1, entry.available, user);
    }
  }
}

}  // namespace

void charge_crossings(const Mapping& mapping, Ledger& ledger) {
  const Chip& chip = mapping.chip;
  for (const bool reads : {true, false}) {
    const double before = ledger.excess();
    for (int row = 0; row + 1 < chip.rows && ledger.excess() == before; ++row) {
      charge_gap(mapping, row, reads, ledger);
    }
    charge_pinned(mapping, reads, ledger);
  }
  for (const bool reads : {true, false}) {
    Index available = 0;
    for (const Gateway& gateway : chip.gateways) {
      available += movers_of(gateway, reads) * std::ssize(gateway.columns);
    }
    const Index needed = std::ssize(reads ? mapping.graph.reads : mapping.graph.writes);
    if (needed <= available || ledger.excess() > 0) continue;
    refuse(chip, {std::nullopt, reads ? "read movers" : "write movers", needed, available},
           reads ? "read once, and split in a relay or by packet switching"
                 : "concatenate in a relay or merge as packets, and write once");
  }
}

}  // namespace starling::npu
