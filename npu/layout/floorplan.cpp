#include "layout/floorplan.hpp"

#include <fmt/core.h>

#include <set>

namespace starling::npu {
namespace {

constexpr double heading_height = 104;
constexpr std::size_t most_captions = 32;
constexpr int small_array = 8;      // columns
constexpr int columns_abreast = 8;  // where no streams run sideways, the columns wrap round

std::string size_of(Index bytes) {
  return bytes >= 1024 && bytes % 1024 == 0 ? fmt::format("{}K", bytes / 1024)
                                            : std::to_string(bytes);
}

std::set<int> columns_to_show(const Mapping& mapping) {
  std::set<int> columns;
  for (int column = 0; mapping.chip.columns <= small_array && column < mapping.chip.columns;
       ++column) {
    columns.insert(column);
  }
  for (const Buffer& buffer : mapping.buffers) columns.insert(buffer.tile.column);
  for (const PlacedKernel& kernel : mapping.kernels) columns.insert(kernel.tile.column);
  for (const Hop& hop : mapping.hops) columns.insert(hop.tile.column);
  return columns;
}

/// Returns the caption's place in its tile.
std::size_t add(Floorplan& plan, Tile tile, Caption caption) {
  std::vector<Caption>& captions = plan.boxes.at(tile).captions;
  captions.push_back(std::move(caption));
  return captions.size() - 1;
}

void list_cores(Floorplan& plan, const Mapping& mapping, const Result* result) {
  for (std::size_t k = 0; k < mapping.kernels.size(); ++k) {
    add(plan, mapping.kernels[k].tile, {.left = mapping.graph.kernels[k].name, .bold = true});
  }
  for (const Track& track : result != nullptr ? result->tracks : std::span<const Track>()) {
    if (track.kind != Track::Kind::core) continue;
    add(plan, *track.tile,
        {.left = "modelled busy",
         .right = fmt::format("{:.0f}%", 100 * track.utilisation),
         .filled = track.utilisation});
  }
  constexpr std::string_view prefix = "bytes of ";
  for (const auto& [tile, resource, used, available, users] : mapping.ledger) {
    if (!resource.starts_with(prefix)) continue;
    add(plan, tile,
        {.left = resource.substr(prefix.size()),
         .right = size_of(used) + " / " + size_of(available),
         .filled = static_cast<double>(used) / static_cast<double>(available)});
  }
}

/// A mover that serves a kernel's buffer shares its caption. The others get their own.
void list_buffers_and_movers(Floorplan& plan, const Mapping& mapping) {
  std::map<std::string_view, int> fifos;
  for (const Fifo& fifo : mapping.graph.fifos) fifos.emplace(fifo.name, fifos.size());
  std::vector<std::size_t> captions;
  for (const Buffer& buffer : mapping.buffers) {
    const auto& memories = mapping.chip.kind_at(buffer.tile).memories;
    const bool is_relay = buffer.use == Buffer::Use::relay;
    const bool is_shown = buffer.use != Buffer::Use::state && buffer.use != Buffer::Use::stack;
    const std::string memory = memories.size() > 1 ? memories[buffer.memory].name + ": " : "";
    captions.push_back(!is_shown ? 0
                                 : add(plan, buffer.tile,
                                       {memory + buffer.name,
                                        fmt::format("{} × {}", buffer.depth, size_of(buffer.block)),
                                        is_relay ? -1 : fifos[buffer.name], is_relay}));
  }
  for (const Mover& mover : mapping.movers) {
    const bool at_kernel =
        mover.buffer >= 0 && mapping.buffers[mover.buffer].use != Buffer::Use::relay;
    if (mapping.chip.has_streams() ? at_kernel : !mover.sends) {
      plan.mover_captions.push_back(at_kernel ? captions[mover.buffer] : 0);
    } else {
      plan.mover_captions.push_back(
          add(plan, mover.tile, {mapping.graph.fifos[mover.fifo].name, mover.name, mover.fifo}));
    }
  }
}

/// Each row is as high as its fullest tile.
std::vector<double> row_heights(Floorplan& plan, int rows) {
  std::vector<double> heights(rows);
  for (auto& [at, box] : plan.boxes) {
    if (const std::size_t count = box.captions.size(); count > most_captions) {
      box.captions.resize(most_captions);
      box.captions.back() = {fmt::format("and {} more", count - most_captions + 1)};
    }
    double& height = heights[box.tile.row];
    height = std::max(height, line_height * static_cast<double>(box.captions.size() + 1) + 8);
  }
  return heights;
}

}  // namespace

Floorplan::Floorplan(const Mapping& mapping, const Result* result) {
  const Chip& chip = mapping.chip;
  const std::set<int> shown = columns_to_show(mapping);
  for (const int column : shown) {
    for (int row = 0; row < chip.rows; ++row) boxes[{column, row}].tile = {column, row};
  }
  list_cores(*this, mapping, result);
  list_buffers_and_movers(*this, mapping);

  const std::vector<double> heights = row_heights(*this, chip.rows);
  const double gap = chip.has_streams() ? tile_gap : 10;
  double top = heading_height;
  for (const int column : shown) {
    const int slot = chip.has_streams() ? columns : columns % columns_abreast;
    if (slot == 0 && columns > 0) top = size.y + 2 * gap;
    ++columns;
    Point corner{page_margin + slot * (tile_width + gap), top};
    for (int row = chip.rows - 1; row >= 0; --row) {
      Box& box = boxes[{column, row}];
      box.corner = corner;
      box.height = heights[row];
      corner.y += box.height + gap;
    }
    size = {std::max(size.x, corner.x + tile_width + gap + page_margin), corner.y};
  }
}

double Floorplan::level_of(const Mapping& mapping, std::size_t mover) const {
  const std::size_t line = std::min(mover_captions[mover], most_captions - 1) + 2;
  return at(mapping.movers[mover].tile).corner.y + line_height * static_cast<double>(line) - 4;
}

}  // namespace starling::npu
