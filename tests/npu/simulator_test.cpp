#include "npu/graphs.hpp"

namespace starling::npu {
namespace {

using testing::HasSubstr;

/// A device whose times are easy to work out: a byte a cycle on a stream, and no overheads.
Chip plain_chip() {
  return parse_chip(R"(
format = "starling-npu-device"
version = 1
name = "plain"
columns = 2
rows = 3
clock_ghz = 1
launch_us = 2
streams = { bytes_per_cycle = 1, packet_ids = 4, header_bytes = 4 }
gateway = [{ name = "dma", reads = 2, writes = 2 }]
[[tile]]
name = "edge"
role = "interface"
rows = [0]
links_north = 4
links_sideways = 4
[[tile]]
name = "core"
role = "compute"
rows = [1, 2]
memories = [{ name = "data", bytes = 4096 }]
movers_in = 2
movers_out = 2
dimensions = 3
links_north = 4
links_south = 4
links_sideways = 4
neighbours_even = ["south"]
)",
                    "plain");
}

/// Ten blocks of 100 bytes through one kernel on a column of its own.
void add_lane(Graph& graph, int column, double cycles, int depth = 2) {
  const FifoId in = source(graph, {"", 100, depth}, 10);
  graph.add(
      adder({{in}}, {{sink(graph, fifo(graph, 100, depth), 10)}}, column + 1, Tile{column, 1}));
  graph.kernels.back().cycles = cycles;
  graph.reads.back().column = graph.writes.back().column = column;
}

Graph lanes(std::initializer_list<double> cycles, int depth = 2) {
  Graph graph;
  for (const double each : cycles) add_lane(graph, narrow<int>(graph.kernels.size()), each, depth);
  return graph;
}

Result timed(const Graph& graph, const Chip& chip = plain_chip()) {
  return simulate(map(graph, chip), {.timing_only = true});
}

TEST(Simulator, DoubleBuffersRunAtThePaceOfTheSlowestStage) {
  const Result computing = timed(lanes({300}));
  EXPECT_EQ(computing.cycles, 100 + 10 * 300 + 100);
  EXPECT_DOUBLE_EQ(computing.modelled_us, 2 + 3.2);
  EXPECT_THAT(computing.bottleneck, HasSubstr("core (0, 1) core with 'kernel 0', busy 94%"));
  const Result moving = timed(lanes({30}));
  EXPECT_EQ(moving.cycles, 10 * 100 + 30 + 100);
  EXPECT_THAT(moving.bottleneck, HasSubstr("the launch"));
}

TEST(Simulator, SingleBuffersMakeMovingAndComputingTakeTurns) {
  EXPECT_EQ(timed(lanes({300}, 1)).cycles, 10 * (100 + 300) + 100);
}

TEST(Simulator, EachHopAddsItsLatencyOnce) {
  Chip chip = plain_chip();
  chip.streams.hop_cycles = 4;
  chip.streams.port_cycles = 3;
  Graph graph = lanes({300});
  graph.kernels[0].tile = Tile{1, 2};
  EXPECT_EQ(timed(graph, chip).cycles, 3200 + 2 * (3 * 4 + 3));
}

TEST(Simulator, MoversShareMainMemory) {
  Chip chip = plain_chip();
  chip.main_memory.bytes_per_cycle = 1;
  EXPECT_EQ(timed(lanes({0}), chip).cycles, 10 * 100 + 100);
  const Result both = timed(lanes({0, 0}), chip);
  EXPECT_EQ(both.cycles, 20 * 100 + 100);
  EXPECT_THAT(both.bottleneck, HasSubstr("main memory"));
}

TEST(Simulator, FusedKernelsTakeTurnsOnTheirCore) {
  Graph graph = lanes({300, 200});
  EXPECT_EQ(timed(graph).cycles, 100 + 10 * 300 + 100);
  graph.kernels[1].tile = graph.kernels[0].tile;
  EXPECT_EQ(timed(graph).cycles, 100 + 10 * 500 + 100);
}

TEST(Simulator, AMulticastMovesAtThePaceOfItsSlowestReceiver) {
  Graph graph;
  const FifoId both = source(graph, {"both", 100}, 10);
  graph.add(adder({{both}}, {}, 0, Tile{0, 1}));
  graph.add(adder({{both}}, {}, 0, Tile{1, 1}));
  graph.kernels[1].cycles = 500;
  const Result result = simulate(map(graph, plain_chip()), {.timing_only = true, .trace = true});
  // The last block sets out once the slow kernel has let go of the eighth.
  EXPECT_DOUBLE_EQ(result.tracks[0].spans.back().begin_us, 2 + (100 + 8 * 500 + 100) / 1000.0);
  EXPECT_DOUBLE_EQ(result.tracks[1].utilisation, 5000.0 / 5100);
}

TEST(Simulator, PacketsPayForTheirHeaders) {
  Graph graph;
  const FifoId dealt = source(graph, {"dealt", 100, 2, Transport::packets}, 10);
  graph.add(adder({{dealt}}, {}));
  graph.add(adder({{dealt}}, {}));
  EXPECT_EQ(timed(graph).cycles, 10 * 104 + 10);
}

TEST(Simulator, TheHostPaysForEachDescriptorThatItRefills) {
  Chip chip = plain_chip();
  chip.gateways[0].dimensions = 1;
  chip.gateways[0].repeats = 4;
  chip.gateways[0].read = {.start_cycles = 1000, .descriptor_cycles = 7};
  Graph graph;
  sink(graph, source(graph, {"in", 100}, 1), 10);
  graph.reads[0].patterns = {{0, 100, {{10, 0}}}};
  graph.reads[0].refilled = true;
  EXPECT_EQ(timed(graph, chip).cycles, 1000 + 3 * 7 + 10 * 100);
}

TEST(Simulator, AWrongMappingGivesAWrongAnswer) {
  const Mapping right = map(lanes({300, 300}), plain_chip());
  const std::vector<Bytes> arrays = outcome(right);
  ASSERT_EQ(arrays[1], sum_of({arrays[0]}, 1));
  ASSERT_EQ(arrays[3], sum_of({arrays[2]}, 2));

  Mapping crossed = right;
  std::vector<int*> outlets;
  for (Mover& mover : crossed.movers) {
    if (mover.sends && mover.transfer >= 0) outlets.push_back(&mover.outlet);
  }
  std::swap(*outlets[0], *outlets[1]);
  EXPECT_EQ(outcome(crossed)[1], sum_of({arrays[2]}, 1));

  Mapping overlapping = right;
  const PlacedKernel& kernel = right.kernels[0];
  overlapping.buffers[kernel.outputs[0]].address = right.buffers[kernel.inputs[0]].address + 40;
  EXPECT_NE(outcome(overlapping)[1], arrays[1]);
  EXPECT_EQ(outcome(overlapping)[3], arrays[3]);

  Mapping cut = right;
  cut.hops[0].hops.clear();
  EXPECT_THAT(refusal_of([&] { outcome(cut); }), HasSubstr("no data comes"));
}

TEST(Simulator, APacketGoesToTheMoverWithItsId) {
  Graph graph;
  const FifoId dealt = source(graph, {"dealt", 4, 2, Transport::packets}, 2);
  for (int k = 0; k < 2; ++k) graph.add(adder({{dealt}}, {{sink(graph, fifo(graph, 4), 1)}}));
  Mapping mapping = map(graph, plain_chip());
  std::vector<Bytes> arrays = outcome(mapping);
  EXPECT_EQ(arrays[1], Bytes(arrays[0].begin(), arrays[0].begin() + 4));
  std::swap(mapping.movers[1].packet_id, mapping.movers[2].packet_id);
  EXPECT_EQ(outcome(mapping)[2], arrays[1]);
}

TEST(Simulator, ARelayTransposesAndReplays) {
  Graph graph;
  const FifoId in = source(graph, {"in", 6}, 1);
  const FifoId out = sink(graph, fifo(graph, 2), 6);
  graph.add(Relay{"turn", {{in}}, {{out, {0, 1, {{2, 0}, {3, 1}, {2, 3}}}}}, 6});
  const std::vector<Bytes> arrays = outcome(map(graph, plain_chip()));
  constexpr std::array order{0, 3, 1, 4, 2, 5};
  for (std::size_t at = 0; at < 12; ++at) EXPECT_EQ(arrays[1][at], arrays[0][order[at % 6]]);
}

TEST(Simulator, StateLastsForOneLaunchAndParametersChangeWithIt) {
  Graph graph;
  const auto count = [](const Firing& firing) {
    firing.state[0] = plus(firing.state[0], std::byte(firing.parameters[0]));
    firing.outputs[0][0] = firing.state[0];
  };
  graph.add(Kernel{.name = "count",
                   .outputs = {{sink(graph, fifo(graph, 1), 3)}},
                   .body = count,
                   .firings = 3,
                   .parameters = {1},
                   .state_bytes = 1});
  const Mapping mapping = map(graph, plain_chip());
  std::vector<Bytes> arrays = outcome(mapping);
  EXPECT_EQ(int(arrays[0][2]), 3);
  run_on(mapping, arrays, {.parameters = {{"count", {5}}}});
  EXPECT_EQ(int(arrays[0][2]), 15);
  EXPECT_THAT(refusal_of([&] {
                run_on(mapping, arrays, {.parameters = {{"count", {5, 6}}}});
              }),
              HasSubstr("takes 1 parameters, not 2"));
  EXPECT_THAT(refusal_of([&] { simulate(mapping, {}); }), HasSubstr("lacks the output array"));
}

TEST(Simulator, AtomicAddsFollowTheGraphsOrderAndNeedTheClear) {
  Graph graph;
  const ArrayId sum = graph.add(Array{"sum", 4, true});
  // In single precision, only this order leaves the 1. The slowest core is the first.
  for (const float term : {1e8F, -1e8F, 1.0F}) {
    const FifoId part = fifo(graph, 4);
    graph.add(Kernel{.outputs = {{part}},
                     .body = [term](const Firing& firing) { firing.output<float>(0)[0] = term; },
                     .cycles = term > 1 ? 1e4 : 1,
                     .firings = 1});
    graph.write({.array = sum, .fifo = part, .accumulate = Accumulate::float32});
  }
  const auto total = [&](float before) {
    simulate(map(graph, all_chips()[2]),
             {.outputs = {{sum, std::as_writable_bytes(std::span(&before, 1))}}});
    return before;
  };
  EXPECT_EQ(total(64), 1);
  graph.arrays[0].cleared = false;
  EXPECT_EQ(total(64), 65);
}

TEST(Simulator, AFeedbackLoopWithNothingInItIsADeadlock) {
  Graph graph;
  const FifoId there = graph.add(Fifo{"there", 4});
  const FifoId back = graph.add(Fifo{"back", 4});
  graph.add(adder({{source(graph, {"", 4}, 2)}, {back}}, {{there}}));
  graph.add(adder({{there}}, {{back}}));
  EXPECT_THAT(refusal_of([&] { timed(graph); }), HasSubstr("in a cycle of waits"));
}

TEST(Simulator, RefusesARunThatWouldTakeHours) {
  Graph graph;
  graph.add(Kernel{.firings = Index{1} << 40});
  EXPECT_THAT(refusal_of([&] { timed(graph); }), HasSubstr("the limit is"));
}

/// A random graph without cycles, and what it must leave in its arrays, worked out array by array.
class RandomGraph {
 public:
  RandomGraph(Random& random, bool for_streams)
      : random_(random),
        for_streams_(for_streams),
        block_(8 * between(random, 1, 12)),
        blocks_(6 * between(random, 1, 2)) {
    std::vector<FifoId> reads;
    for (Index k = between(random, 1, 3); k > 0; --k)
      reads.push_back(source(graph, queue(block_), blocks_));
    arrays = random_arrays(graph);
    for (std::size_t k = 0; k < reads.size(); ++k) live_.push_back({reads[k], arrays[k]});
    for (Index k = between(random, 0, 6); k > 0; --k) {
      const Index choice = between(random, for_streams ? 0 : 1, 7);
      if (choice == 0) add_packets();
      if (choice == 1) add_split();
      if (choice == 2) add_relay();
      if (choice > 2) add_kernel();
    }
    for (std::size_t k = 0; k < live_.size(); ++k) {
      const Flow flow = live_[k];
      if (flow.is_used && random.below(4) > 0) continue;
      if (!for_streams && k < reads.size()) {
        graph.add(adder({{flow.fifo}}, {{give(flow.bytes)}}));
        continue;
      }
      sink(graph, flow.fifo, blocks_);
      arrays.push_back(flow.bytes);
    }
  }

  Graph graph;
  std::vector<Bytes> arrays;

 private:
  struct Flow {
    FifoId fifo;
    Bytes bytes;
    bool is_used = false;
  };

  Fifo queue(Index block) {
    return {"", block, int(between(random_, 1, 3)),
            random_.below(5) == 0 ? Transport::stream : Transport::any};
  }

  Flow take() {
    Flow& flow = live_[random_.below(std::ssize(live_))];
    flow.is_used = true;
    return flow;
  }

  FifoId give(Bytes bytes) {
    return live_.emplace_back(Flow{graph.add(queue(block_)), std::move(bytes)}).fifo;
  }

  void add_kernel() {
    std::vector<Port> inputs;
    std::vector<Bytes> terms;
    for (Index k = between(random_, 1, 3); k > 0; --k) {
      const Flow flow = take();
      inputs.push_back({flow.fifo, 1, int(random_.below(4))});
      terms.push_back(flow.bytes);
    }
    const int addend = int(random_.below(256));
    Kernel kernel = adder(inputs, {{give(sum_of(terms, addend))}}, addend);
    kernel.cycles = random_.uniform(0, 200);
    if (random_.below(4) == 0) kernel.core = "shared";
    if (for_streams_ && random_.below(8) == 0) {
      kernel.tile = Tile{int(random_.below(4)), int(between(random_, 2, 5))};
    }
    graph.add(std::move(kernel));
  }

  void add_relay() {
    const Flow flow = take();
    graph.forward("", flow.fifo, give(flow.bytes)).block *= between(random_, 1, 3);
  }

  void add_split() {
    const Flow flow = take();
    std::array<std::vector<FifoId>, 2> halves;
    Bytes bytes = flow.bytes;
    for (const int half : {0, 1}) {
      for (auto& side : halves) side.push_back(graph.add(queue(block_ / 2)));
      graph.add(adder({{halves[0][half]}}, {{halves[1][half]}}, half));
    }
    for (Index at = 0; at < std::ssize(bytes); ++at)
      bytes[at] = plus(bytes[at], std::byte(at * 2 / block_ % 2));
    graph.split("", flow.fifo, halves[0]);
    graph.concatenate("", halves[1], give(bytes));
  }

  void add_packets() {
    const Flow flow = take();
    const FifoId dealt = graph.add(Fifo{"", block_, 2, Transport::packets});
    const FifoId merged = graph.add(Fifo{"", block_, 2, Transport::packets});
    const Index ways = between(random_, 2, 4);
    Bytes bytes = flow.bytes;
    for (int way = 0; way < ways; ++way) graph.add(adder({{dealt}}, {{merged}}, way));
    for (Index at = 0; at < std::ssize(bytes); ++at)
      bytes[at] = plus(bytes[at], std::byte(at / block_ % ways));
    graph.forward("", flow.fifo, dealt);
    graph.forward("", merged, give(bytes));
  }

  Random& random_;
  bool for_streams_;  // else it has no packets, no pins and no flows that pass by the cores
  Index block_;
  Index blocks_;
  std::vector<Flow> live_;
};

void expect_within_limits(const Mapping& mapping) {
  for (const Entry& entry : mapping.ledger)
    EXPECT_LE(entry.used, entry.available) << entry.resource;
  for (const Buffer& buffer : mapping.buffers) {
    EXPECT_LE(buffer.address + buffer.pitch * buffer.depth,
              mapping.chip.kind_at(buffer.tile).memories[buffer.memory].bytes);
  }
  std::map<std::tuple<int, int, int>, int> links;
  for (const Hop& hop : mapping.hops) {
    for (const int next : hop.hops) {
      const Tile to = mapping.hops[next].tile;
      EXPECT_EQ(distance(hop.tile, to), 1);
      const TileKind& kind = mapping.chip.kind_at(hop.tile);
      const int up = to.row - hop.tile.row;
      const int used =
          ++links[{hop.tile.column, hop.tile.row, 2 * up + to.column - hop.tile.column}];
      EXPECT_LE(used, up > 0 ? kind.links_north : up < 0 ? kind.links_south : kind.links_sideways);
    }
  }
}

/// Whether the graph ran, in which case it must have given the right bytes.
bool runs_or_is_refused(Random& random, const Chip& chip) {
  const RandomGraph made(random, chip.has_streams() || random.below(8) == 0);
  try {
    const Mapping mapping = map(made.graph, chip);
    expect_within_limits(mapping);
    std::vector<Bytes> arrays = random_arrays(mapping.graph);
    const Result result = run_on(mapping, arrays);
    EXPECT_EQ(arrays, made.arrays) << chip.name;
    EXPECT_EQ(simulate(mapping, {.timing_only = true}).cycles, result.cycles);
    for (const Track& track : result.tracks) EXPECT_LE(track.utilisation, 1 + 1e-9) << track.name;
    EXPECT_THAT(layout_svg(mapping, &result), testing::EndsWith("</svg>\n"));
    return true;
  } catch (const InputError&) {
    return false;
  }
}

TEST(RandomGraphs, GiveTheRightBytesOrAreRefused) {
  std::vector<Chip> chips = all_chips();
  chips[2].kinds[1].pipes.push_back({"copy", "UB", "UB"});  // so that more graphs can run
  for (const Chip& chip : chips) {
    int ran = 0;
    for_all(40, [&](Random& random) { ran += runs_or_is_refused(random, chip); });
    EXPECT_GE(ran, 25) << chip.name;
  }
}

/// Changes a few numbers of a device file, or drops a line.
std::string mutated(std::string text, Random& random) {
  constexpr std::array values{"0",    "1",  "2",     "3",   "7",  "64",
                              "4096", "-1", "1e300", "nan", "[]", "\"x\""};
  for (Index changes = between(random, 1, 3); changes > 0; --changes) {
    const std::size_t equals = text.find(" = ", random.below(std::ssize(text)));
    if (equals == std::string::npos) continue;
    const std::size_t line = text.rfind('\n', equals);
    if (const std::size_t digit = text.find_first_of("0123456789", equals);
        digit != std::string::npos && random.below(4) > 0) {
      text.replace(digit, text.find_first_not_of("0123456789.", digit) - digit,
                   values[random.below(values.size())]);
    } else if (line != std::string::npos) {
      text.erase(line, text.find('\n', equals) - line);
    }
  }
  return text;
}

TEST(RandomDevices, GiveTheRightBytesOrAreRefused) {
  int ran = 0;
  for_all(200, [&](Random& random) {
    const std::string text = mutated(chip_text(built_in_chips()[random.below(3)]), random);
    try {
      ran += runs_or_is_refused(random, parse_chip(text, "random.toml"));
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), HasSubstr("random.toml"));
    }
  });
  EXPECT_GE(ran, 20);
}

}  // namespace
}  // namespace starling::npu
