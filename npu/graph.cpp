#include <npu/mapping.hpp>

#include "pattern.hpp"

namespace starling::npu {
namespace {

Index block_of(const Graph& graph, FifoId fifo) {
  const auto index = static_cast<std::size_t>(fifo);
  if (index >= graph.fifos.size()) throw InputError("a relay names a FIFO that the graph lacks");
  return graph.fifos[index].block;
}

/// Taps that lay one block of each FIFO end to end, and the bytes that they cover.
std::pair<std::vector<Tap>, Index> end_to_end(const Graph& graph,
                                              const std::vector<FifoId>& parts) {
  std::vector<Tap> taps;
  Index offset = 0;
  for (const FifoId part : parts) {
    taps.push_back({part, {offset, block_of(graph, part)}});
    if (__builtin_add_overflow(offset, block_of(graph, part), &offset)) {
      throw InputError("a relay's blocks are too large");
    }
  }
  return {taps, offset};
}

}  // namespace

Index Pattern::bytes() const {
  Index total = run;
  for (const Loop& loop : loops) total *= loop.count;
  return total;
}

Pattern simplified(const Pattern& pattern) {
  Pattern simple{pattern.offset, pattern.run};
  for (auto loop = pattern.loops.rbegin(); loop != pattern.loops.rend(); ++loop) {
    if (loop->count == 1) continue;
    if (simple.loops.empty() && loop->stride == simple.run) {
      simple.run *= loop->count;
    } else {
      simple.loops.insert(simple.loops.begin(), *loop);
    }
  }
  for (std::size_t inner = simple.loops.size(); inner-- > 1;) {
    const auto [count, stride] = simple.loops[inner];
    if (simple.loops[inner - 1].stride != count * stride) continue;
    simple.loops[inner - 1] = {simple.loops[inner - 1].count * count, stride};
    simple.loops.erase(simple.loops.begin() + static_cast<std::ptrdiff_t>(inner));
  }
  return simple;
}

Index reach(const Pattern& pattern) {
  Index end = pattern.offset + pattern.run;
  for (const auto [count, stride] : pattern.loops) end += (count - 1) * stride;
  return end;
}

Index descriptor_bytes(const Pattern& pattern, const Gateway& gateway) {
  Index bytes = pattern.run;
  int dimensions = 1;
  for (auto loop = pattern.loops.rbegin(); loop != pattern.loops.rend(); ++loop) {
    if (gateway.stride_bytes > 0 && loop->stride > gateway.stride_bytes) break;
    if (dimensions++ == gateway.dimensions) {
      return bytes * (gateway.repeats > 0 ? std::min(loop->count, gateway.repeats) : loop->count);
    }
    bytes *= loop->count;
  }
  return bytes;
}

ArrayId Graph::add(Array array) {
  arrays.push_back(std::move(array));
  return ArrayId{narrow<int>(arrays.size() - 1)};
}

FifoId Graph::add(Fifo fifo) {
  fifos.push_back(std::move(fifo));
  return FifoId{narrow<int>(fifos.size() - 1)};
}

Relay& Graph::split(std::string relay, FifoId whole, const std::vector<FifoId>& parts) {
  auto [taps, block] = end_to_end(*this, parts);
  return relays.emplace_back(Relay{std::move(relay), {{whole}}, std::move(taps), block});
}

Relay& Graph::concatenate(std::string relay, const std::vector<FifoId>& parts, FifoId whole) {
  auto [taps, block] = end_to_end(*this, parts);
  return relays.emplace_back(Relay{std::move(relay), std::move(taps), {{whole}}, block});
}

Relay& Graph::forward(std::string relay, FifoId from, FifoId to) {
  const Index block = std::max(block_of(*this, from), block_of(*this, to));
  return relays.emplace_back(Relay{std::move(relay), {{from}}, {{to}}, block});
}

Design::Design(Graph graph, const std::string& device)
    : mapping_(std::make_shared<Mapping>(map(std::move(graph), load_chip(device)))) {}

Result Design::run(const Launch& launch) const {
  return simulate(*mapping_, launch);
}

std::vector<std::string> Design::ledger() const {
  return ledger_lines(*mapping_);
}

std::string Design::layout_svg() const {
  return npu::layout_svg(*mapping_);
}

}  // namespace starling::npu
