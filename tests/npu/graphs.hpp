#pragma once

// Small graphs, and ways to run them, for the tests of the mapper and the simulator.

#include <gmock/gmock.h>

#include <npu/mapping.hpp>

#include "property.hpp"

namespace starling::npu {

inline const Chip& phoenix() {
  static const Chip chip = load_chip("phoenix");
  return chip;
}

inline const std::vector<Chip>& all_chips() {
  static const std::vector<Chip> chips{phoenix(), load_chip("vc1902"), load_chip("ascend-a2")};
  return chips;
}

inline std::byte plus(std::byte left, std::byte right) {
  return static_cast<std::byte>(static_cast<int>(left) + static_cast<int>(right));
}

/// A kernel whose every output byte is `addend` plus that byte of each input.
inline Kernel adder(std::vector<Port> inputs, std::vector<Port> outputs, int addend = 0,
                    std::optional<Tile> tile = {}) {
  const auto body = [addend](const Firing& firing) {
    for (const std::span<std::byte> output : firing.outputs) {
      std::ranges::fill(output, static_cast<std::byte>(addend));
      for (const auto input : firing.inputs)
        std::ranges::transform(output, input, output.begin(), plus);
    }
  };
  return {.inputs = std::move(inputs),
          .outputs = std::move(outputs),
          .body = body,
          .cycles = 10,
          .tile = tile};
}

inline FifoId fifo(Graph& graph, Index block, int depth = 2) {
  return graph.add(Fifo{"", block, depth});
}

/// A FIFO that a new array is read into.
inline FifoId source(Graph& graph, Fifo queue, Index blocks) {
  const ArrayId array = graph.add(Array{"", queue.block * blocks});
  const FifoId id = graph.add(std::move(queue));
  graph.read({.array = array, .fifo = id});
  return id;
}

/// Writes the FIFO to a new array.
inline FifoId sink(Graph& graph, FifoId id, Index blocks) {
  const Index block = graph.fifos[static_cast<std::size_t>(id)].block;
  graph.write({.array = graph.add(Array{"", block * blocks}), .fifo = id});
  return id;
}

inline std::vector<Bytes> random_arrays(const Graph& graph) {
  Random random(7);
  std::vector<Bytes> arrays;
  for (const Array& array : graph.arrays) {
    for (std::byte& byte : arrays.emplace_back(static_cast<std::size_t>(array.bytes))) {
      byte = static_cast<std::byte>(random.bits());
    }
  }
  return arrays;
}

inline Result run_on(const Mapping& mapping, std::vector<Bytes>& arrays, Launch launch = {}) {
  for (std::size_t k = 0; k < arrays.size(); ++k) launch.outputs[ArrayId(k)] = arrays[k];
  return simulate(mapping, launch);
}

/// The arrays after a run that began with `random_arrays`.
inline std::vector<Bytes> outcome(const Mapping& mapping) {
  std::vector<Bytes> arrays = random_arrays(mapping.graph);
  run_on(mapping, arrays);
  return arrays;
}

inline Bytes sum_of(const std::vector<Bytes>& terms, int addend = 0) {
  Bytes sum(terms[0].size(), static_cast<std::byte>(addend));
  for (const Bytes& term : terms) std::ranges::transform(sum, term, sum.begin(), plus);
  return sum;
}

/// The message of the InputError that the call throws.
template <class Call>
std::string refusal_of(Call call) {
  try {
    call();
  } catch (const InputError& error) {
    return error.what();
  }
  return "nothing was refused";
}

}  // namespace starling::npu
