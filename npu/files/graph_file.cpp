#include <npu/graph_file.hpp>

#include <fmt/core.h>

#include "files/functions.hpp"
#include "limits.hpp"
#include "npu/table.hpp"

namespace starling::npu {
namespace {

constexpr Index graph_version = 1;

std::optional<Tile> tile_of(const Value& table) {
  const Value* tile = table.find("tile");
  if (tile == nullptr) return std::nullopt;
  if (tile->list().size() != 2) tile->fail("must be [column, row]");
  return Tile{narrow<int>(tile->list()[0].integer(0, 1000)),
              narrow<int>(tile->list()[1].integer(0, 1000))};
}

Pattern pattern_of(const Value& table) {
  Pattern pattern;
  table.read("offset", pattern.offset, 0, most_bytes);
  table.read("run", pattern.run, 1, most_bytes);
  for (const Value& loop : table.list_at("loops")) {
    if (loop.list().size() != 2) loop.fail("must be a list of [count, stride] pairs");
    pattern.loops.push_back(
        {loop.list()[0].integer(1, most_bytes), loop.list()[1].integer(0, most_bytes)});
  }
  return pattern;
}

class GraphReader {
 public:
  explicit GraphReader(const Chip& chip) : chip_(chip) {}

  Graph run(const Value& root) {
    root.allowing({"format", "version", "name", "launch_us", "array", "fifo", "read", "write",
                   "kernel", "relay"});
    root.read("name", graph_.name);
    if (const Value* launch = root.find("launch_us")) graph_.launch_us = launch->real(0, 1e12);
    for (const Value& table : root.list_at("array")) add_array(table);
    for (const Value& table : root.list_at("fifo")) add_fifo(table);
    for (const Value& table : root.list_at("read")) graph_.read(transfer_of(table, graph_.reads));
    for (const Value& table : root.list_at("write"))
      graph_.write(transfer_of(table, graph_.writes));
    for (const Value& table : root.list_at("kernel")) add_kernel(table);
    for (const Value& table : root.list_at("relay")) add_relay(table);
    return std::move(graph_);
  }

 private:
  template <class Id>
  static Id named(const std::map<std::string, Id>& known, const Value& name, const char* table) {
    const auto found = known.find(name.text());
    if (found != known.end()) return found->second;
    name.fail(fmt::format("names '{}', but no [[{}]] has that name", name.text(), table));
  }

  /// The FIFO of a port or a tap, which is its name or a table.
  FifoId fifo_of(const Value& end) const {
    return named(fifos_, end.is_table() ? end.at("fifo") : end, "fifo");
  }

  void add_array(const Value& table) {
    table.allowing({"name", "bytes", "cleared"});
    Array array{table.at("name").text(), table.at("bytes").integer(1, most_bytes)};
    table.read("cleared", array.cleared);
    arrays_.emplace(array.name, graph_.add(array));
  }

  /// A list of names makes several FIFOs alike.
  void add_fifo(const Value& table) {
    table.allowing({"name", "block", "depth", "transport"});
    Fifo fifo{.block = table.at("block").integer(1, most_block_bytes)};
    table.read("depth", fifo.depth, 1, most_depth);
    if (const Value* transport = table.find("transport")) {
      fifo.transport =
          static_cast<Transport>(transport->choice({"any", "stream", "shared", "packets"}));
    }
    for (const Value& name : table.at("name").list()) {
      fifo.name = name.text();
      fifos_.emplace(fifo.name, graph_.add(fifo));
    }
  }

  Transfer transfer_of(const Value& table, const std::vector<Transfer>& others) const {
    table.allowing({"name", "array", "fifo", "patterns", "refilled", "accumulate", "block_cycles",
                    "gateway", "column"});
    Transfer transfer{table.at("fifo").text(), named(arrays_, table.at("array"), "array"),
                      fifo_of(table)};
    if (std::ranges::count(others, transfer.fifo, &Transfer::fifo) > 0) {
      transfer.name += fmt::format(" {}", others.size());
    }
    table.read("name", transfer.name);
    for (const Value& pattern : table.list_at("patterns")) {
      pattern.allowing({"offset", "run", "loops"}).at("run");
      transfer.patterns.push_back(pattern_of(pattern));
    }
    table.read("refilled", transfer.refilled);
    if (const Value* type = table.find("accumulate")) {
      transfer.accumulate = static_cast<Accumulate>(type->choice({"none", "int32", "fp32"}));
    }
    table.read("block_cycles", transfer.block_cycles);
    table.read("gateway", transfer.gateway);
    if (const Value* column = table.find("column")) {
      transfer.column = narrow<int>(column->integer(0, 1000));
    }
    return transfer;
  }

  std::vector<Port> ports_of(std::span<const Value> list) const {
    std::vector<Port> ports;
    for (const Value& end : list) {
      Port& port = ports.emplace_back(Port{fifo_of(end)});
      if (!end.is_table()) continue;
      end.allowing({"fifo", "hold", "depth"}).read("hold", port.hold, 1, most_firings);
      end.read("depth", port.depth, 1, most_depth);
    }
    return ports;
  }

  void add_kernel(const Value& table) {
    table.allowing({"name", "function", "type", "shape", "inputs", "outputs", "cycles", "firings",
                    "parameters", "state_bytes", "stack_bytes", "program_bytes", "core", "kind",
                    "tile"});
    Kernel kernel{.name = table.at("name").text(),
                  .inputs = ports_of(table.list_at("inputs")),
                  .outputs = ports_of(table.list_at("outputs")),
                  .tile = tile_of(table)};
    table.read("cycles", kernel.cycles);
    table.read("firings", kernel.firings, 1, most_firings);
    for (const Value& value : table.list_at("parameters")) {
      kernel.parameters.push_back(value.real(-1e12, 1e12));
    }
    table.read("state_bytes", kernel.state_bytes, 0, most_block_bytes);
    table.read("stack_bytes", kernel.stack_bytes, 0, most_block_bytes);
    table.read("program_bytes", kernel.program_bytes, 0, most_block_bytes);
    table.read("core", kernel.core);
    table.read("kind", kernel.kind);
    if (table.find("function") != nullptr) {
      give_function(kernel, table, graph_, chip_);
    } else if (table.find("cycles") == nullptr) {
      table.fail("needs a function, or its cycles if it is only to be timed");
    }
    graph_.add(std::move(kernel));
  }

  /// Several FIFOs given by name lie end to end. Returns the bytes that the side calls for.
  Index add_taps(std::vector<Tap>& taps, const Value& list) const {
    Index offset = 0;
    Index largest = 0;
    for (const Value& end : list.list()) {
      Tap& tap = taps.emplace_back(Tap{fifo_of(end)});
      const Index block = graph_.fifos[std::size_t(tap.fifo)].block;
      if (end.is_table()) {
        tap.pattern = pattern_of(end.allowing({"fifo", "offset", "run", "loops"}));
      } else if (list.list().size() > 1) {
        tap.pattern = {std::exchange(offset, offset + block), block};
      }
      largest = std::max({largest, offset, block});
    }
    return largest;
  }

  void add_relay(const Value& table) {
    table.allowing({"name", "inputs", "outputs", "block", "depth", "tile"});
    Relay relay{.name = table.at("name").text(), .tile = tile_of(table)};
    relay.block = add_taps(relay.inputs, table.at("inputs"));
    relay.block = std::max(relay.block, add_taps(relay.outputs, table.at("outputs")));
    table.read("block", relay.block, 1, most_block_bytes);
    table.read("depth", relay.depth, 1, most_depth);
    graph_.add(std::move(relay));
  }

  const Chip& chip_;
  Graph graph_;
  std::map<std::string, ArrayId> arrays_;
  std::map<std::string, FifoId> fifos_;
};

}  // namespace

Graph parse_graph(std::string_view text, const std::string& source, const Chip& chip) {
  return GraphReader(chip).run(Value::parse(text, source, "starling-npu-graph", graph_version));
}

Graph load_graph(const std::string& path, const Chip& chip) {
  return parse_graph(read_text(path), path, chip);
}

}  // namespace starling::npu
