#include <npu/chip.hpp>

#include <fmt/core.h>

namespace starling::npu {

int TileKind::memory_of(std::size_t port, bool is_output) const {
  if (operands.empty()) return 0;
  const std::string& wanted = is_output ? results : operands[std::min(port, operands.size() - 1)];
  const auto found = std::ranges::find(memories, wanted, &Memory::name);
  return found == memories.end() ? 0 : narrow<int>(found - memories.begin());
}

bool Chip::contains(Tile tile) const {
  return tile.column >= 0 && tile.column < columns && tile.row >= 0 && tile.row < rows;
}

const TileKind& Chip::kind_at(Tile tile) const {
  for (const TileKind& kind : kinds) {
    if (std::ranges::count(kind.rows, tile.row) > 0) return kind;
  }
  throw Error(fmt::format("{} has no tile {}", name, text_of(tile)));
}

std::vector<Tile> Chip::tiles(Role role, std::string_view kind) const {
  std::vector<Tile> found;
  for (int column = 0; column < columns; ++column) {
    for (int row = 0; row < rows; ++row) {
      const TileKind& here = kind_at({column, row});
      if (here.role == role && (kind.empty() || here.name == kind)) found.push_back({column, row});
    }
  }
  return found;
}

Tile beside(Tile tile, Side side) {
  if (side == Side::north) return {tile.column, tile.row + 1};
  if (side == Side::south) return {tile.column, tile.row - 1};
  return {tile.column + (side == Side::east ? 1 : -1), tile.row};
}

bool Chip::addresses(Tile core, Tile memory) const {
  if (core == memory) return true;
  if (distance(core, memory) != 1 || !contains(memory)) return false;
  if (kind_at(memory).role != Role::compute) return false;
  const TileKind& kind = kind_at(core);
  return std::ranges::any_of(core.row % 2 == 0 ? kind.neighbours_even : kind.neighbours_odd,
                             [&](Side side) { return beside(core, side) == memory; });
}

double Chip::constant(const std::string& key, double otherwise) const {
  const auto found = constants.find(key);
  return found == constants.end() ? otherwise : found->second;
}

std::string text_of(Tile tile) {
  return fmt::format("({}, {})", tile.column, tile.row);
}

}  // namespace starling::npu
