// The two forms of a product's graph. On a stream network, blocks of A are multicast along the rows
// of cores and blocks of B up their columns. With pipes, every core loads its own.
#include "gemm/graph.hpp"

#include <fmt/core.h>

#include "gemm/kernel.hpp"

namespace starling::npu {
namespace {

/// A core's place in the grid. It takes every `cores.rows`-th row of blocks from `row` on, and
/// likewise the columns.
struct Seat {
  Index part = 0;
  Index row = 0;
  Index column = 0;
};

class Builder {
 public:
  Builder(const MatrixUnit& unit, const GemmPlan& plan)
      : unit_(unit), plan_(plan), block_(plan.block), geometry_(unit, plan) {
    const auto [m, k, n] = plan.product.shape;
    graph_.name = fmt::format("{} product {}x{}x{}", name_of(plan.product.type), m, k, n);
    const Shape padded = geometry_.padded;
    graph_.add(Array{"A", padded.m * padded.k * geometry_.element});
    graph_.add(Array{"B", geometry_.b_depth * padded.n * geometry_.element});
    graph_.add(Array{"C", geometry_.c_copies * padded.m * padded.n * sum_bytes, adds()});
  }

  Graph build() && {
    for (Index part = 0; part < plan_.split_k; ++part) {
      unit_.chip->has_streams() ? add_streamed_grid(part) : add_piped_grid(part);
    }
    return std::move(graph_);
  }

 private:
  bool adds() const { return plan_.split_k > 1 && unit_.adds_atomically; }

  Index row_rounds(Seat seat) const {
    return divide_up(geometry_.row_blocks - seat.row, plan_.cores.rows);
  }
  Index column_rounds(Seat seat) const {
    return divide_up(geometry_.column_blocks - seat.column, plan_.cores.columns);
  }

  std::string name(std::string_view what, Index part, const std::string& place) const {
    return plan_.split_k > 1 ? fmt::format("{} {} part {}", what, place, part)
                             : fmt::format("{} {}", what, place);
  }
  std::string name(std::string_view what, Seat seat) const {
    return name(what, seat.part, fmt::format("{},{}", seat.row, seat.column));
  }

  std::vector<Pattern> walk_a(Seat seat) const {
    const Index pitch = geometry_.padded.k * geometry_.element;
    const Index run = plan_.load_depth * block_.k * geometry_.element;
    const Index loads = geometry_.steps / plan_.load_depth;
    const Pattern::Loop rounds{row_rounds(seat), plan_.cores.rows * block_.m * pitch};
    const Pattern whole{seat.row * block_.m * pitch + seat.part * loads * run,
                        run,
                        {rounds, {column_rounds(seat), 0}, {loads, run}, {block_.m, pitch}}};
    if (geometry_.preamble == 0) return {whole};
    // The kernel takes a block of A with every block of the bias, and ignores it.
    std::vector<Pattern> walk;
    for (Index round = 0; round < rounds.count * column_rounds(seat); ++round) {
      const Index offset = whole.offset + round / column_rounds(seat) * rounds.stride;
      walk.push_back(
          {offset, run, {{geometry_.preamble / plan_.load_depth, 0}, {block_.m, pitch}}});
      walk.push_back({offset, run, {{loads, run}, {block_.m, pitch}}});
    }
    return walk;
  }

  /// `steps` blocks of B from the row `top` down, in one column of blocks.
  Pattern panel_of_b(Index top, Index steps, Index column) const {
    const Index element = geometry_.element;
    if (!unit_.transposed_b) {
      const Index pitch = geometry_.padded.n * element;
      const Index run = block_.n * element;
      return {top * pitch + column * run, run, {{steps * block_.k, pitch}}};
    }
    const Index pitch = geometry_.b_depth * element;
    const Index run = plan_.b_load_depth * block_.k * element;
    return {column * block_.n * pitch + top * element,
            run,
            {{steps / plan_.b_load_depth, run}, {block_.n, pitch}}};
  }

  std::vector<Pattern> walk_b(Seat seat) const {
    const Index top = seat.part * geometry_.steps * block_.k;
    if (geometry_.preamble == 0) {
      Pattern whole = panel_of_b(top, geometry_.steps, seat.column);
      const Index stride = panel_of_b(0, 1, plan_.cores.columns).offset;
      whole.loops.insert(whole.loops.begin(),
                         {{row_rounds(seat), 0}, {column_rounds(seat), stride}});
      return {whole};
    }
    std::vector<Pattern> walk;
    for (Index row = seat.row; row < geometry_.row_blocks; row += plan_.cores.rows) {
      const Index bias =
          geometry_.padded.k + row / geometry_.sharers * geometry_.preamble * block_.k;
      for (Index at = seat.column; at < geometry_.column_blocks; at += plan_.cores.columns) {
        walk.push_back(panel_of_b(bias, geometry_.preamble, at));
        walk.push_back(panel_of_b(top, geometry_.steps, at));
      }
    }
    return walk;
  }

  FifoId read(const std::string& name, ArrayId array, Index block, std::vector<Pattern> walk) {
    const FifoId fifo = graph_.add(Fifo{name, block});
    graph_.read({.name = "read " + name,
                 .array = array,
                 .fifo = fifo,
                 .patterns = std::move(walk),
                 .refilled = true});
    return fifo;
  }

  /// Writes the blocks of `cores` cores, from `seat` down its column.
  void write(const std::string& name, FifoId fifo, Seat seat, Index cores) {
    const Index pitch = geometry_.padded.n * sum_bytes;
    const Index run = block_.n * sum_bytes;
    const Index top = seat.part % geometry_.c_copies * geometry_.padded.m + seat.row * block_.m;
    const Accumulate sum = is_whole(plan_.product.type) ? Accumulate::int32 : Accumulate::float32;
    graph_.write({.name = "write " + name,
                  .array = array_c,
                  .fifo = fifo,
                  .patterns = {{top * pitch + seat.column * run,
                                run,
                                {{row_rounds(seat), plan_.cores.rows * block_.m * pitch},
                                 {column_rounds(seat), plan_.cores.columns * run},
                                 {cores * block_.m, pitch}}}},
                  .refilled = true,
                  .accumulate = adds() ? sum : Accumulate::none});
  }

  /// A relay that cuts a load of `depth` blocks into single ones. If K runs along the load's `rows`
  /// rows, the blocks lie side by side.
  Relay cutter(const std::string& name, FifoId loads, Index depth, Index bytes, Index rows) {
    const Index run = bytes / rows;
    const Pattern blocks = depth == 1 || rows == 1
                               ? Pattern{0, depth * bytes, {}}
                               : Pattern{0, run, {{depth, run}, {rows, depth * run}}};
    return {.name = "stage " + name,
            .inputs = {{loads, {0, depth * bytes, {}}}},
            .outputs = {{graph_.add(Fifo{name, bytes}), blocks}},
            .block = depth * bytes};
  }

  Relay stage_a(const std::string& name, Seat seat) {
    const Index depth = plan_.load_depth;
    const FifoId loads = read(name + " load", array_a, depth * geometry_.a_bytes, walk_a(seat));
    return cutter(name, loads, depth, geometry_.a_bytes, block_.m);
  }

  Relay stage_b(const std::string& name, Seat seat) {
    const Index depth = plan_.b_load_depth;
    const FifoId loads = read(name + " load", array_b, depth * geometry_.b_bytes, walk_b(seat));
    return cutter(name, loads, depth, geometry_.b_bytes, unit_.transposed_b ? block_.n : 1);
  }

  FifoId add(Relay relay) {
    graph_.add(std::move(relay));
    return graph_.relays.back().outputs.front().fifo;
  }

  /// The grid as it stands if the array has room for that, and otherwise column by column.
  Tile tile_of(Seat seat) const {
    const Index rows = plan_.split_k * plan_.cores.rows;
    const Index row = seat.part * plan_.cores.rows + seat.row;
    const bool upright = rows <= unit_.tile_rows && plan_.cores.columns <= unit_.chip->columns;
    const bool sideways = plan_.cores.columns <= unit_.tile_rows && rows <= unit_.chip->columns;
    const Index place = upright    ? seat.column * unit_.tile_rows + row
                        : sideways ? row * unit_.tile_rows + seat.column
                                   : seat.column * rows + row;
    return unit_.tiles.at(narrow<std::size_t>(place));
  }

  /// Where the grid allows, memory tile i serves row i with A and column i with B.
  Relay in_column(Index column, Relay relay) const {
    const std::vector<Tile> tiles = unit_.chip->tiles(Role::memory);
    const Index longer = std::max(plan_.cores.rows, plan_.cores.columns);
    if (plan_.split_k == 1 && std::ssize(tiles) == unit_.chip->columns &&
        longer <= std::min<Index>(unit_.chip->columns, unit_.tile_rows)) {
      relay.tile = tiles[narrow<std::size_t>(column)];
    }
    return relay;
  }

  void add_core(Seat seat, FifoId a, FifoId b, FifoId c) {
    Kernel kernel = product_kernel(unit_, plan_, geometry_, seat.row);
    kernel.name = name("multiply", seat);
    kernel.inputs = {{a, 1, plan_.operand_buffers}, {b, 1, plan_.operand_buffers}};
    kernel.outputs = {{c, geometry_.firings_a_block(), narrow<int>(plan_.c_buffers)}};
    kernel.kind = unit_.kind->name;
    kernel.tile = tile_of(seat);
    graph_.add(std::move(kernel));
  }

  void add_streamed_grid(Index part) {
    std::vector<FifoId> a;
    for (Seat seat{part}; seat.row < plan_.cores.rows; ++seat.row) {
      const std::string row = name("A", part, fmt::format("row {}", seat.row));
      a.push_back(unit_.staging != nullptr ? add(in_column(seat.row, stage_a(row, seat)))
                                           : read(row, array_a, geometry_.a_bytes, walk_a(seat)));
    }
    const bool joins =
        unit_.staging != nullptr || unit_.chip->streams.packet_ids >= cores_in_a_group;
    const Index group = joins ? cores_in_a_group : 1;
    for (Seat seat{part}; seat.column < plan_.cores.columns; ++seat.column) {
      const std::string column = name("B", part, fmt::format("column {}", seat.column));
      const FifoId b = unit_.staging != nullptr
                           ? add(in_column(seat.column, stage_b(column, seat)))
                           : read(column, array_b, geometry_.b_bytes, walk_b(seat));
      for (Index row = 0; row < plan_.cores.rows; row += group) {
        const Index cores = std::min(group, plan_.cores.rows - row);
        add_group({part, row, seat.column},
                  std::span(a).subspan(narrow<std::size_t>(row), narrow<std::size_t>(cores)), b);
      }
    }
  }

  /// Cores of one column, whose results are joined in a memory tile or else merged as packets.
  void add_group(Seat first, std::span<const FifoId> a, FifoId b) {
    const std::string results = name("C", first);
    const bool merges = unit_.staging == nullptr;
    const FifoId out =
        graph_.add(merges ? Fifo{results, geometry_.c_bytes, 2,
                                 a.size() > 1 ? Transport::packets : Transport::any}
                          : Fifo{results + " joined", std::ssize(a) * geometry_.c_bytes});
    std::vector<FifoId> blocks;
    for (Seat seat = first; const FifoId row : a) {
      blocks.push_back(merges ? out : graph_.add(Fifo{name("C", seat), geometry_.c_bytes}));
      add_core(seat, row, b, blocks.back());
      ++seat.row;
    }
    if (!merges) graph_.concatenate("join " + results, blocks, out);
    write(results, out, first, std::ssize(a));
  }

  void add_piped_grid(Index part) {
    for (Index core = 0; core < plan_.cores.rows * plan_.cores.columns; ++core) {
      const Seat seat{part, core / plan_.cores.columns, core % plan_.cores.columns};
      Relay a = stage_a(name("A", seat), seat);
      Relay b = stage_b(name("B", seat), seat);
      const FifoId c = graph_.add(Fifo{name("C", seat), geometry_.c_bytes});
      add_core(seat, a.outputs[0].fifo, b.outputs[0].fifo, c);
      write(name("C", seat), c, seat, 1);
      if (plan_.double_loads) {
        add(std::move(a));
        add(std::move(b));
      } else {
        add(single_buffer(name("stage", seat), a, b));
      }
    }
  }

  /// One buffer for a step's two blocks, so that loading them and passing them on take turns.
  static Relay single_buffer(const std::string& name, const Relay& a, Relay b) {
    b.inputs[0].pattern.offset = b.outputs[0].pattern.offset = a.block;
    return {.name = name,
            .inputs = {a.inputs[0], b.inputs[0]},
            .outputs = {a.outputs[0], b.outputs[0]},
            .block = a.block + b.block,
            .depth = 1};
  }

  const MatrixUnit& unit_;
  const GemmPlan& plan_;
  Shape block_;
  Geometry geometry_;
  Graph graph_;
};

}  // namespace

Graph product_graph(const MatrixUnit& unit, const GemmPlan& plan) {
  return Builder(unit, plan).build();
}

}  // namespace starling::npu
