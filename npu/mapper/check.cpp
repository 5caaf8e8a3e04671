#include <fmt/core.h>

#include <cmath>
#include <set>

#include "limits.hpp"
#include "mapper/stages.hpp"
#include "pattern.hpp"

namespace starling::npu {
namespace {

constexpr std::size_t most_nodes = 20'000;
constexpr std::size_t most_loops = 16;

void require_within(const std::string& owner, const char* what, Index value, Index low,
                    Index high) {
  if (value < low || value > high) {
    throw InputError(
        fmt::format("{}: its {} is {}, but must be from {} to {}", owner, what, value, low, high));
  }
}

void require_time(const std::string& owner, double time) {
  if (!(time >= 0 && time <= 1e15)) {
    throw InputError(fmt::format("{}: {} is not a time from 0 to 1e15", owner, time));
  }
}

Index product(const std::string& owner, Index left, Index right) {
  if (right > 0 && left > most_bytes / right) {
    throw InputError(owner + ": its sizes multiply to more than 2^50");
  }
  return left * right;
}

template <class Node>
void name_all(std::vector<Node>& nodes, const char* kind) {
  require_within("the graph", fmt::format("number of {}s", kind).c_str(),
                 narrow<Index>(nodes.size()), 0, most_nodes);
  std::set<std::string_view> names;
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    std::string& name = nodes[index].name;
    if (name.empty()) name = fmt::format("{} {}", kind, index);
    if (!names.insert(name).second) {
      throw InputError(fmt::format("two {}s are named '{}'; rename one", kind, name));
    }
  }
}

/// Simplifies the pattern, and gives its bytes.
Index check_pattern(const std::string& owner, Pattern& pattern, Index within, const char* space) {
  require_within(owner, "offset", pattern.offset, 0, most_bytes);
  require_within(owner, "run", pattern.run, 1, most_bytes);
  require_within(owner, "number of loops", narrow<Index>(pattern.loops.size()), 0, most_loops);
  Index bytes = pattern.run;
  for (const auto [count, stride] : pattern.loops) {
    require_within(owner, "loop count", count, 1, most_bytes);
    require_within(owner, "stride", stride, 0, most_bytes);
    product(owner, count, stride);
    bytes = product(owner, bytes, count);
  }
  if (reach(pattern) > within) {
    throw InputError(fmt::format("{}: its pattern reaches byte {}, but the {} has {}", owner,
                                 reach(pattern), space, within));
  }
  pattern = simplified(pattern);
  return bytes;
}

class Checker {
 public:
  explicit Checker(Graph& graph)
      : graph_(graph), fifos_(graph.fifos.size()), rounds_(graph.relays.size()) {}

  std::vector<Ends> run() {
    for (std::size_t k = 0; k < graph_.reads.size(); ++k) add_transfer(k, true);
    for (std::size_t k = 0; k < graph_.writes.size(); ++k) add_transfer(k, false);
    for (std::size_t k = 0; k < graph_.kernels.size(); ++k) add_kernel(k);
    for (std::size_t k = 0; k < graph_.relays.size(); ++k) add_relay(k);
    for (std::size_t fifo = 0; fifo < fifos_.size(); ++fifo) check_ends(fifo);
    count_rounds();
    for (std::size_t fifo = 0; fifo < fifos_.size(); ++fifo) check_balance(fifo);
    return std::move(fifos_);
  }

 private:
  const Fifo& join(const std::string& owner, FifoId id, bool produces, End end) {
    const auto index = static_cast<std::size_t>(id);
    if (index >= fifos_.size()) throw InputError(owner + " names a FIFO that the graph lacks");
    (produces ? fifos_[index].producers : fifos_[index].consumers).push_back(end);
    return graph_.fifos[index];
  }

  static void require_whole_blocks(const std::string& owner, Index bytes, const Fifo& fifo) {
    if (bytes % fifo.block == 0) return;
    throw InputError(fmt::format(
        "{} moves {} bytes, which is not a whole number of the {}-byte blocks of FIFO '{}'; "
        "make it {} bytes, or choose a block that divides it",
        owner, bytes, fifo.block, fifo.name, round_up(bytes, fifo.block)));
  }

  void add_transfer(std::size_t index, bool reads) {
    Transfer& transfer = (reads ? graph_.reads : graph_.writes)[index];
    const std::string owner = fmt::format("{} '{}'", reads ? "read" : "write", transfer.name);
    const auto array = static_cast<std::size_t>(transfer.array);
    if (array >= graph_.arrays.size()) {
      throw InputError(owner + " names an array that the graph lacks");
    }
    if (transfer.patterns.empty()) transfer.patterns = {{0, graph_.arrays[array].bytes}};
    Index bytes = 0;
    for (Pattern& pattern : transfer.patterns) {
      bytes += check_pattern(owner, pattern, graph_.arrays[array].bytes, "array");
      require_within(owner, "size", bytes, 1, most_bytes);
      if (transfer.accumulate != Accumulate::none && (reads || pattern.run % 4 != 0)) {
        throw InputError(owner + ": only a write of whole 4-byte numbers can accumulate");
      }
    }
    require_time(owner, transfer.block_cycles);
    const Fifo& fifo = join(owner, transfer.fifo, reads, {End::Kind::transfer, narrow<int>(index)});
    require_whole_blocks(owner, bytes, fifo);
    Ends& ends = fifos_[static_cast<std::size_t>(transfer.fifo)];
    (reads ? ends.producers : ends.consumers).back().blocks = bytes / fifo.block;
  }

  void add_kernel(std::size_t index) {
    const Kernel& kernel = graph_.kernels[index];
    const std::string owner = fmt::format("kernel '{}'", kernel.name);
    require_within(owner, "number of firings", kernel.firings, 0, most_firings);
    require_within(owner, "state", kernel.state_bytes, 0, most_block_bytes);
    require_within(owner, "stack", kernel.stack_bytes, 0, most_block_bytes);
    require_within(owner, "program", kernel.program_bytes, 0, most_block_bytes);
    require_time(owner, kernel.cycles);
    for (const bool produces : {false, true}) {
      int number = 0;
      for (const Port& port : produces ? kernel.outputs : kernel.inputs) {
        require_within(owner, "hold", port.hold, 1, most_firings);
        require_within(owner, "depth", port.depth, 0, most_depth);
        join(owner, port.fifo, produces, {End::Kind::kernel, narrow<int>(index), number++});
      }
    }
  }

  void add_relay(std::size_t index) {
    Relay& relay = graph_.relays[index];
    const std::string owner = fmt::format("relay '{}'", relay.name);
    if (relay.inputs.empty() || relay.outputs.empty()) {
      throw InputError(owner + " needs an input and an output");
    }
    require_within(owner, "block", relay.block, 1, most_block_bytes);
    require_within(owner, "depth", relay.depth, 1, most_depth);
    for (const bool produces : {false, true}) {
      int number = 0;
      for (Tap& tap : produces ? relay.outputs : relay.inputs) {
        if (tap.pattern.run == 0) tap.pattern.run = relay.block;
        const Index bytes = check_pattern(owner, tap.pattern, relay.block, "relay's block");
        const End end{End::Kind::relay, narrow<int>(index), number++};
        require_whole_blocks(owner, bytes, join(owner, tap.fifo, produces, end));
      }
    }
    double filled = 0;
    for (const Tap& tap : relay.inputs) filled += static_cast<double>(tap.pattern.bytes());
    if (filled < static_cast<double>(relay.block)) {
      throw InputError(fmt::format("{}: its inputs fill only {} of its block's {} bytes", owner,
                                   filled, relay.block));
    }
  }

  void check_ends(std::size_t index) const {
    const Fifo& fifo = graph_.fifos[index];
    const auto& [producers, consumers] = fifos_[index];
    if (producers.empty() || consumers.empty()) {
      throw InputError(fmt::format("nothing {} FIFO '{}'; connect it or remove it",
                                   producers.empty() ? "fills" : "empties", fifo.name));
    }
    if (producers.size() > 1 && fifo.transport != Transport::packets) {
      throw InputError(fmt::format(
          "FIFO '{}' has {} producers; make it packet-switched, or concatenate them in a relay",
          fifo.name, producers.size()));
    }
  }

  std::string owner_of(const End& end, bool produces) const {
    if (end.kind == End::Kind::kernel) return "kernel '" + graph_.kernels[end.node].name + "'";
    if (end.kind == End::Kind::relay) return "relay '" + graph_.relays[end.node].name + "'";
    return produces ? "read '" + graph_.reads[end.node].name + "'"
                    : "write '" + graph_.writes[end.node].name + "'";
  }

  /// The blocks that fall to end number `turn` of `ends`, out of the FIFO's `total`.
  Index share(std::size_t fifo, Index total, std::size_t turn, std::size_t ends) const {
    if (graph_.fifos[fifo].transport != Transport::packets) return total;
    return divide_up(total - narrow<Index>(turn), narrow<Index>(ends));
  }

  Index blocks_of(const Tap& tap) const {
    return tap.pattern.bytes() / graph_.fifos[static_cast<std::size_t>(tap.fifo)].block;
  }

  /// What the end moves in a run, or 0 while its node's rounds are not known.
  Index blocks_of(const End& end, bool produces) const {
    if (end.kind == End::Kind::transfer) return end.blocks;
    if (end.kind == End::Kind::relay) {
      const Relay& relay = graph_.relays[end.node];
      return product(relay.name, rounds_[end.node],
                     blocks_of((produces ? relay.outputs : relay.inputs)[end.port]));
    }
    const Kernel& kernel = graph_.kernels[end.node];
    return divide_up(kernel.firings, (produces ? kernel.outputs : kernel.inputs)[end.port].hold);
  }

  /// What the producers send, or 0 while that is not known.
  Index total_of(std::size_t fifo) const {
    Index total = 0;
    for (const End& end : fifos_[fifo].producers) {
      if (blocks_of(end, true) == 0) return 0;
      total = product(graph_.fifos[fifo].name, total + blocks_of(end, true), 1);
    }
    return total;
  }

  /// Works out how often each node runs, downstream from the reads and from the stated firings.
  void count_rounds() {
    std::vector<std::size_t> open;
    for (std::size_t fifo = 0; fifo < fifos_.size(); ++fifo) open.push_back(fifo);
    while (!open.empty()) {
      const std::size_t fifo = open.back();
      open.pop_back();
      const Index total = total_of(fifo);
      const std::vector<End>& consumers = fifos_[fifo].consumers;
      for (std::size_t turn = 0; total > 0 && turn < consumers.size(); ++turn) {
        const End& end = consumers[turn];
        if (blocks_of(end, false) > 0) continue;
        const Index blocks = std::max<Index>(share(fifo, total, turn, consumers.size()), 1);
        if (end.kind == End::Kind::kernel) {
          Kernel& kernel = graph_.kernels[end.node];
          kernel.firings = product(kernel.name, blocks, kernel.inputs[end.port].hold);
          for (const Port& port : kernel.outputs) open.push_back(std::size_t(port.fifo));
        } else {
          const Relay& relay = graph_.relays[end.node];
          rounds_[end.node] = divide_up(blocks, blocks_of(relay.inputs[end.port]));
          for (const Tap& tap : relay.outputs) open.push_back(std::size_t(tap.fifo));
        }
      }
    }
    for (const Kernel& kernel : graph_.kernels) check_firings(kernel);
    for (std::size_t relay = 0; relay < rounds_.size(); ++relay) {
      if (rounds_[relay] > 0) continue;
      throw InputError(fmt::format("no data ever reaches relay '{}'", graph_.relays[relay].name));
    }
  }

  static void check_firings(const Kernel& kernel) {
    if (kernel.firings == 0) {
      throw InputError(
          fmt::format("no read feeds kernel '{}', so its firings must be stated", kernel.name));
    }
    for (const auto* ports : {&kernel.inputs, &kernel.outputs}) {
      for (const Port& port : *ports) {
        if (kernel.firings % port.hold == 0) continue;
        throw InputError(
            fmt::format("kernel '{}' fires {} times, which is not a multiple of its hold of {}",
                        kernel.name, kernel.firings, port.hold));
      }
    }
  }

  void check_balance(std::size_t fifo) {
    const Index total = total_of(fifo);
    for (const bool produces : {true, false}) {
      std::vector<End>& ends = produces ? fifos_[fifo].producers : fifos_[fifo].consumers;
      for (std::size_t turn = 0; turn < ends.size(); ++turn) {
        ends[turn].blocks = blocks_of(ends[turn], produces);
        const Index due = share(fifo, total, turn, ends.size());
        if (ends[turn].blocks == due) continue;
        throw InputError(fmt::format(
            "FIFO '{}' is out of balance: {} {} {} blocks where {} are due; make the counts agree",
            graph_.fifos[fifo].name, owner_of(ends[turn], produces), produces ? "sends" : "takes",
            ends[turn].blocks, due));
      }
    }
  }

  Graph& graph_;
  std::vector<Ends> fifos_;
  std::vector<Index> rounds_;  // of each relay
};

}  // namespace

std::vector<Ends> check(Graph& graph) {
  if (graph.fifos.empty() && graph.kernels.empty()) throw InputError("the graph is empty");
  name_all(graph.arrays, "array");
  name_all(graph.fifos, "FIFO");
  name_all(graph.reads, "read");
  name_all(graph.writes, "write");
  name_all(graph.kernels, "kernel");
  name_all(graph.relays, "relay");
  require_time("the launch", graph.launch_us.value_or(0));
  for (const Array& array : graph.arrays) {
    require_within("array '" + array.name + "'", "size", array.bytes, 1, most_bytes);
  }
  for (const Fifo& fifo : graph.fifos) {
    require_within("FIFO '" + fifo.name + "'", "block", fifo.block, 1, most_block_bytes);
    require_within("FIFO '" + fifo.name + "'", "depth", fifo.depth, 1, most_depth);
  }
  return Checker(graph).run();
}

}  // namespace starling::npu
