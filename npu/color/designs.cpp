#include <fmt/core.h>

#include <npu/color.hpp>

#include "color/kernels.hpp"

namespace starling::npu {
namespace {

constexpr int column_cores = 4;
constexpr Index most_lanes = 48;
constexpr Index least_block_pixels = 256;  // a narrow frame's block is several rows
constexpr Index parameter_room = 64;
constexpr int mask_lead = 6;  // the rows by which the frame runs ahead of its mask

/// How a frame is cut: into stripes, each a whole number of blocks.
struct Cut {
  Index stripes = 1;
  Index blocks = 1;
  Index pixels = 0;  ///< In a block.
};

/// Blocks of `wanted` pixels, or fewer if a core's memory has no `footprint` bytes for each.
Cut cut_of(const Chip& chip, FrameShape shape, Index stripes, Index wanted, Index footprint) {
  const TileKind& kind = vector_kind(chip);
  const Index unit = std::max<Index>(chip.word_bytes, 4);
  const Index room = kind.memories[0].bytes - kind.stack_bytes - parameter_room;
  const Index stripe = divide_up(std::max<Index>(shape.width * shape.height, 1), stripes);
  const Index pixels =
      std::min(round_up(std::min(std::max(wanted, least_block_pixels), stripe), unit),
               std::max(room / footprint / unit, Index{1}) * unit);
  return {stripes, divide_up(stripe, pixels), pixels};
}

Graph graph_with_arrays(std::string name, FrameShape shape, Cut cut) {
  Graph graph{std::move(name)};
  const Index bytes = cut.stripes * cut.blocks * cut.pixels * shape.pixel_bytes();
  graph.add(Array{"frame", bytes});
  graph.add(Array{"result", bytes});
  return graph;
}

void add_transfers(Graph& graph, FifoId in, FifoId out, const Pattern& pattern,
                   std::optional<int> column = {}) {
  const auto transfer = [&](ArrayId array, FifoId fifo) {
    return Transfer{.name = graph.fifos[std::size_t(fifo)].name,
                    .array = array,
                    .fifo = fifo,
                    .patterns = {pattern},
                    .refilled = true,
                    .column = column};
  };
  graph.read(transfer(frame_array, in));
  graph.write(transfer(result_array, out));
}

/// The tiles of the first column with a gateway, for a design that takes one column.
struct Column {
  std::optional<Tile> memory;
  std::vector<Tile> cores;  ///< From the bottom up.
};

Column first_column(const Chip& chip) {
  Column column;
  for (int row = 0; chip.has_streams() && row < chip.rows; ++row) {
    const Tile tile{chip.gateways[0].columns[0], row};
    if (chip.kind_at(tile).role == Role::memory) column.memory = tile;
    if (&chip.kind_at(tile) == &vector_kind(chip)) column.cores.push_back(tile);
  }
  return column;
}

/// How many cores can each have a stripe of at least a row, and transfers of their own.
Index lanes_of(const Chip& chip, FrameShape shape) {
  Index lanes = std::ssize(chip.tiles(Role::compute, vector_kind(chip).name));
  if (chip.has_streams()) {
    const Gateway& gateway = chip.gateways[0];
    lanes = std::min<Index>(lanes,
                            std::min(gateway.reads, gateway.writes) * std::ssize(gateway.columns));
  }
  const Index rows = shape.width * shape.height / std::max(shape.width, least_block_pixels);
  return std::max<Index>(std::min({lanes, rows, most_lanes}), 1);
}

Kernel stripe_kernel(const Chip& chip, FrameShape shape, Index stripe, FifoId in, FifoId out,
                     Index block) {
  const auto apply = shape.sample_bytes == 1   ? threshold<std::uint8_t>
                     : shape.sample_bytes == 2 ? threshold<std::uint16_t>
                                               : threshold<float>;
  return {.name = fmt::format("stripe {}", stripe),
          .inputs = {{in}},
          .outputs = {{out}},
          .body = [apply, rules = 3 * narrow<std::size_t>(shape.channels)](
                      const Firing& firing) { apply(firing, firing.parameters.first(rules)); },
          .cycles = vector_cycles(vector_kind(chip), block),
          .parameters = threshold_parameters(ColorThreshold<float>{}),
          .kind = vector_kind(chip).name};
}

/// `column` is the one to split the frame in, or else each stripe has its own transfers.
Graph threshold_graph(const Chip& chip, FrameShape shape, Index stripes, const Column* column) {
  const Cut cut = cut_of(chip, shape, stripes, divide_up(shape.width, 2), 4 * shape.pixel_bytes());
  const Index block = cut.pixels * shape.pixel_bytes();
  const Index stripe_bytes = cut.blocks * block;
  Graph graph = graph_with_arrays("Scaled colour threshold", shape, cut);
  std::vector<FifoId> ins;
  std::vector<FifoId> outs;
  for (int s = 0; s < stripes; ++s) {
    ins.push_back(graph.add(Fifo{fmt::format("in {}", s), block}));
    outs.push_back(graph.add(Fifo{fmt::format("out {}", s), block}));
    graph.add(stripe_kernel(chip, shape, s, ins[s], outs[s], block));
    if (column != nullptr) {
      graph.kernels.back().tile = column->cores[s];
    } else {
      add_transfers(graph, ins[s], outs[s], {s * stripe_bytes, stripe_bytes});
    }
  }
  if (column == nullptr) return graph;
  const FifoId frame = graph.add(Fifo{"frame", stripes * block});
  const FifoId result = graph.add(Fifo{"result", stripes * block});
  graph.split("split", frame, ins).tile = column->memory;
  graph.concatenate("concatenate", outs, result).tile = column->memory;
  add_transfers(graph, frame, result, {0, block, {{cut.blocks, block}, {stripes, stripe_bytes}}},
                column->memory->column);
  return graph;
}

/// Adds the eight kernels of colour detection, on the cores of `tiles` from the mask's up to the
/// hue's. With no tiles they are all fused on one core, and `lane` tells them from their copies.
void add_detector(Graph& graph, const Chip& chip, Index pixels, Port for_hue, Port for_mask,
                  FifoId out, std::span<const Tile> tiles, const std::string& lane) {
  const Index row = graph.fifos[std::size_t(out)].block;
  const auto fifo = [&](const char* name, Index block, bool fused) {
    return graph.add(Fifo{name + lane, block, fused || tiles.empty() ? 1 : 2});
  };
  const auto kernel = [&](const std::string& name, std::size_t core, std::vector<Port> inputs,
                          FifoId output, void (*body)(const Firing&), Index effort) -> Kernel& {
    graph.add(Kernel{.name = name + lane,
                     .inputs = std::move(inputs),
                     .outputs = {{output}},
                     .body = body,
                     .cycles = vector_cycles(vector_kind(chip), effort),
                     .core = tiles.empty() ? "lane" + lane : "",
                     .kind = vector_kind(chip).name});
    if (!tiles.empty()) graph.kernels.back().tile = tiles[core];
    return graph.kernels.back();
  };
  const auto by_parameters = [](const Firing& firing) {
    threshold<std::uint8_t>(firing, firing.parameters);
  };

  const FifoId hues = fifo("hues", pixels, false);
  kernel("hue", 3, {for_hue}, hues, hue, hue_effort * pixels);
  std::vector<Port> ranges;
  for (const std::size_t r : {0, 1}) {
    const FifoId capped = fifo(r == 0 ? "capped 0" : "capped 1", pixels, true);
    ranges.push_back({fifo(r == 0 ? "range 0" : "range 1", pixels, false)});
    kernel(fmt::format("upper {}", r), 2 - r, {{hues}}, capped, by_parameters, pixels)
        .parameters.resize(3);
    kernel(fmt::format("lower {}", r), 2 - r, {{capped}}, ranges[r].fifo, by_parameters, pixels)
        .parameters.resize(3);
  }
  const FifoId either = fifo("either", pixels, true);
  const FifoId mask = fifo("mask", row, true);
  kernel("or", 0, ranges, either, bitwise_or, pixels);
  kernel("gray2rgba", 0, {{either}}, mask, grey_to_color, row);
  kernel("and", 0, {for_mask, {mask}}, out, bitwise_and, row);
}

Graph column_detect_graph(const Chip& chip, FrameShape shape, const Column& column) {
  // The mask's core is the fullest: frame, range 0, either, mask and result.
  const auto footprint = [&](Index rows) { return (rows + 3) * shape.channels + 3; };
  const Cut on_core = cut_of(chip, shape, 1, shape.width, footprint(mask_lead));
  const Cut cut = column.memory ? cut_of(chip, shape, 1, shape.width, footprint(2)) : on_core;
  const Index row = cut.pixels * shape.channels;
  Graph graph = graph_with_arrays("Colour detection", shape, cut);
  const FifoId frame = graph.add(Fifo{"frame", row});
  const FifoId result = graph.add(Fifo{"result", row});
  const FifoId rows = column.memory ? graph.add(Fifo{"rows", row}) : frame;
  Port for_mask{rows, 1, mask_lead};
  if (column.memory) graph.forward("hold", frame, rows).tile = column.memory;
  if (cut.pixels > on_core.pixels) {  // the rows that wait for their mask do so in the memory tile
    for_mask = {graph.add(Fifo{"late rows", row})};
    graph.relays[0].outputs.push_back({for_mask.fifo});
    graph.relays[0].depth = mask_lead;
  }
  add_detector(graph, chip, cut.pixels, {rows}, for_mask, result, column.cores, "");
  add_transfers(graph, frame, result, {0, cut.blocks * row}, column.cores[0].column);
  return graph;
}

Graph fused_detect_graph(const Chip& chip, FrameShape shape, Index lanes) {
  const Cut cut = cut_of(chip, shape, lanes, shape.width, 5 * shape.channels + 6);
  const Index row = cut.pixels * shape.channels;
  Graph graph = graph_with_arrays("Colour detection", shape, cut);
  for (Index lane = 0; lane < lanes; ++lane) {
    const std::string suffix = fmt::format(" / {}", lane);
    const FifoId frame = graph.add(Fifo{"frame" + suffix, row});
    const FifoId result = graph.add(Fifo{"result" + suffix, row});
    add_detector(graph, chip, cut.pixels, {frame}, {frame}, result, {}, suffix);
    add_transfers(graph, frame, result, {lane * cut.blocks * row, cut.blocks * row});
  }
  return graph;
}

std::optional<Mapping> map_if_it_fits(Graph graph, const Chip& chip) {
  try {
    return map(std::move(graph), chip);
  } catch (const DoesNotFit&) {
    return std::nullopt;
  }
}

/// Halves the lanes until they fit. The refusal of a single lane is the user's.
template <class MakeGraph>
Mapping map_lanes(const Chip& chip, Index lanes, MakeGraph make_graph) {
  for (; lanes > 1; lanes /= 2) {
    if (auto mapping = map_if_it_fits(make_graph(lanes), chip)) return std::move(*mapping);
  }
  return map(make_graph(1), chip);
}

}  // namespace

Mapping map_color_threshold(const Chip& chip, FrameShape shape) {
  if (const Column column = first_column(chip);
      column.memory && column.cores.size() >= column_cores) {
    auto mapping = map_if_it_fits(threshold_graph(chip, shape, column_cores, &column), chip);
    if (mapping) return std::move(*mapping);
  }
  return map_lanes(chip, lanes_of(chip, shape),
                   [&](Index lanes) { return threshold_graph(chip, shape, lanes, nullptr); });
}

Mapping map_color_detect(const Chip& chip, FrameShape shape) {
  if (const Column column = first_column(chip); column.cores.size() >= column_cores) {
    auto mapping = map_if_it_fits(column_detect_graph(chip, shape, column), chip);
    if (mapping) return std::move(*mapping);
  }
  return map_lanes(chip, lanes_of(chip, shape),
                   [&](Index lanes) { return fused_detect_graph(chip, shape, lanes); });
}

}  // namespace starling::npu
