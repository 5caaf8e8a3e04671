#include "npu/graphs.hpp"

namespace starling::npu {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string refusal(const Graph& graph, const Chip& chip = phoenix()) {
  return refusal_of([&] { map(graph, chip); });
}

// The mistakes that users of the vendor's toolchain have reported, at the size of phoenix.

TEST(ReportedMistake, ThreeStreamsIntoOneCoreFromOneShim) {
  Graph graph;
  const FifoId a = source(graph, {"A", 256}, 4);
  const FifoId b = source(graph, {"B", 256}, 4);
  const FifoId c = source(graph, {"C", 256}, 4);
  graph.add(adder({{a}, {b}, {c}}, {{sink(graph, fifo(graph, 256), 4)}}, 0, Tile{0, 2}));
  for (Transfer& read : graph.reads) read.column = 0;
  EXPECT_THAT(refusal(graph),
              AllOf(HasSubstr("compute tile (0, 2) needs 3 input movers and has 2, for A, B, C"),
                    HasSubstr("neighbour's memory"),
                    HasSubstr("shim tile (0, 0) needs 3 dma read movers and has 2")));

  const FifoId nearby = fifo(graph, 256);
  graph.forward("beside", c, nearby).tile = Tile{0, 3};
  graph.kernels[0].inputs[2] = {nearby};
  graph.reads[2].column = 1;
  const Mapping mapping = map(graph, phoenix());
  EXPECT_EQ(mapping.used({0, 2}, "input movers"), 2);
  EXPECT_EQ(mapping.used({0, 3}, "output movers"), 0);
  const std::vector<Bytes> arrays = outcome(mapping);
  EXPECT_EQ(arrays[3], sum_of({arrays[0], arrays[1], arrays[2]}));
}

Graph split_and_join_on_one_tile(int cores) {
  Graph graph;
  std::array<std::vector<FifoId>, 3> parts;
  for (int core = 0; core < cores; ++core) {
    for (auto& side : parts) side.push_back(fifo(graph, 64));
    graph.add(adder({{parts[0][core]}, {parts[1][core]}}, {{parts[2][core]}}));
  }
  graph.split("A", source(graph, {"", 64 * cores}, 4), parts[0]);
  graph.split("B", source(graph, {"", 64 * cores}, 4), parts[1]);
  graph.concatenate("C", parts[2], sink(graph, fifo(graph, 64 * cores), 4));
  for (Relay& relay : graph.relays) relay.tile = Tile{1, 1};
  return graph;
}

TEST(ReportedMistake, OneMemoryTileServesThreeCores) {
  EXPECT_THAT(refusal(split_and_join_on_one_tile(3)),
              HasSubstr("memory tile (1, 1) needs 7 output movers and has 6"));
  const Mapping mapping = map(split_and_join_on_one_tile(2), phoenix());
  EXPECT_EQ(mapping.used({1, 1}, "output movers"), 5);
  const std::vector<Bytes> arrays = outcome(mapping);
  EXPECT_EQ(arrays[2], sum_of({arrays[0], arrays[1]}));
}

TEST(ReportedMistake, BuffersLeaveNoRoomForTheStack) {
  const auto with_inputs = [](int count) {
    Graph graph;
    std::vector<Port> inputs(count);
    for (Port& input : inputs) input.fifo = source(graph, {"", 32768, 1}, 1);
    graph.add(adder(inputs, {{sink(graph, graph.add(Fifo{"out", 32768, 1}), 1)}}, 0, Tile{0, 2}));
    return graph;
  };
  EXPECT_THAT(
      refusal(with_inputs(2)),
      AllOf(HasSubstr("(0, 2) needs 99328 bytes of data memory and has 65536"),
            HasSubstr("out (1 x 32768 B), stack (1 x 1024 B)"), HasSubstr("smaller blocks")));
  EXPECT_THAT(refusal(with_inputs(1)), HasSubstr("needs 66560 bytes"));
}

TEST(ReportedMistake, AProductsSecondOutputBufferDoesNotFit) {
  Graph graph;
  const FifoId a = source(graph, {"A", 64 * 64 * 2}, 4);
  const FifoId b = source(graph, {"B", 64 * 64 * 2}, 4);
  const FifoId c = sink(graph, fifo(graph, 64 * 64 * 4), 1);
  graph.add(
      Kernel{.inputs = {{a}, {b}}, .outputs = {{c, 4}}, .stack_bytes = 3328, .tile = Tile{0, 2}});
  EXPECT_THAT(refusal(graph), HasSubstr("needs 68864 bytes of data memory and has 65536"));
  graph.kernels[0].outputs[0].depth = 1;
  EXPECT_EQ(map(graph, phoenix()).used({0, 2}, "bytes of data memory"), 52480);
}

Graph product_with_queued_operand(Index side) {
  Graph graph;
  const FifoId a = source(graph, {"A", 4 * side}, side);
  const FifoId b = source(graph, {"B", 4 * side * side}, 1);
  graph.reads[1].patterns.assign(side, {0, 4 * side * side});
  graph.add(Kernel{.inputs = {{a}, {b}}, .outputs = {{sink(graph, fifo(graph, 4 * side), side)}}});
  graph.reads[0].column = graph.reads[1].column = graph.writes[0].column = 0;
  return graph;
}

TEST(ReportedMistake, AShimQueuesTooManyDescriptors) {
  EXPECT_EQ(map(product_with_queued_operand(8), phoenix()).used({0, 0}, "dma host descriptors"),
            10);
  Graph graph = product_with_queued_operand(16);
  EXPECT_THAT(refusal(graph), AllOf(HasSubstr("(0, 0) needs 18 dma host descriptors and has 16"),
                                    HasSubstr("one repeating pattern")));
  graph.reads[1].patterns = {{0, 1024, {{16, 0}}}};
  EXPECT_EQ(map(graph, phoenix()).used({0, 0}, "dma host descriptors"), 3);
}

TEST(ReportedMistake, OneMoverChainsMoreThanItsHalfOfTheDescriptors) {
  Graph graph;
  const FifoId in = source(graph, {"in", 64}, 50);
  graph.forward("deep", in, sink(graph, fifo(graph, 64), 50)).depth = 25;
  EXPECT_THAT(refusal(graph), HasSubstr("needs 25 descriptors in pool 0 and has 24"));
  graph.relays[0].depth = 24;
  const std::vector<Bytes> arrays = outcome(map(graph, phoenix()));
  EXPECT_EQ(arrays[1], arrays[0]);
}

TEST(ReportedMistake, FivePacketSourcesAllReachAnEdgeColumn) {
  Graph graph;
  const FifoId merged = graph.add(Fifo{"merged", 8, 2, Transport::packets});
  const std::array<Tile, 5> tiles{{{3, 2}, {3, 3}, {3, 4}, {3, 5}, {2, 5}}};
  for (int k = 0; k < 5; ++k) {
    graph.add(adder({}, {{merged}}, k + 1, tiles[k]));
    graph.kernels.back().firings = 3;
  }
  graph.forward("edge", merged, sink(graph, fifo(graph, 8), 15)).tile = Tile{3, 1};
  const Mapping mapping = map(graph, phoenix());
  EXPECT_EQ(mapping.used({3, 1}, "input movers"), 1);
  const Bytes written = outcome(mapping)[0];
  for (std::size_t at = 0; at < written.size(); ++at) ASSERT_EQ(int(written[at]), at / 8 % 5 + 1);
}

TEST(ReportedMistake, UnplacedRelaysArePackedWithinTheirTilesMovers) {
  for (const auto& counts : {std::array{4, 4, 4, 4, 2, 2}, std::array{2, 2, 4, 4, 4, 4}}) {
    Graph graph;
    int made = 0;
    for (const int count : counts) {
      std::vector<FifoId> parts;
      for (int k = 0; k < count; ++k) {
        // Only 16 streams can come down from the cores, so the host supplies the rest.
        parts.push_back(count == 2 ? source(graph, {"", 16}, 1) : fifo(graph, 16));
        if (count == 2) continue;
        graph.add(adder({}, {{parts.back()}}, ++made));
        graph.kernels.back().firings = 1;
      }
      graph.concatenate("", parts, sink(graph, fifo(graph, 16 * count), 1));
    }
    const Mapping mapping = map(graph, phoenix());
    Index total = 0;
    for (int column = 0; column < 4; ++column) {
      EXPECT_LE(mapping.used({column, 1}, "input movers"), 6);
      total += mapping.used({column, 1}, "input movers");
    }
    EXPECT_EQ(total, 20);
    EXPECT_THAT(outcome(mapping), testing::Contains(testing::Contains(std::byte{16}).Times(16)));
  }
}

TEST(ReportedMistake, AMulticastWaitsForAConsumerThatWaitsForIt) {
  Graph graph;
  const FifoId both = source(graph, {"both", 64}, 4);
  const FifoId result = graph.add(Fifo{"result", 64});
  graph.add(adder({{both}}, {{result, 4}}, 0, Tile{0, 2}));
  graph.add(adder({{result, 4}, {both}}, {{sink(graph, fifo(graph, 64), 4)}}, 0, Tile{2, 2}));
  graph.kernels[0].name = "P";
  graph.kernels[1].name = "Q";
  const Mapping mapping = map(graph, phoenix());
  EXPECT_THROW(outcome(mapping), Deadlock);
  EXPECT_THAT(refusal_of([&] { simulate(mapping, {.timing_only = true}); }),
              AllOf(HasSubstr("multicast 'both' waits for room in 'both' at (2, 2), 2 of 2 full"),
                    HasSubstr("kernel 'Q' on (2, 2) waits for a block of 'result'"),
                    HasSubstr("kernel 'P' on (0, 2) waits for a block of 'both'"),
                    HasSubstr("deepen 'both' at (2, 2)")));
  graph.kernels[1].inputs[1].depth = 4;
  EXPECT_NO_THROW(outcome(map(graph, phoenix())));
}

TEST(ReportedMistake, TheHostSendsPartOfABlock) {
  Graph graph;
  sink(graph, source(graph, {"in", 256}, 4), 4);
  graph.arrays[0].bytes = 1000;
  EXPECT_THAT(refusal(graph), HasSubstr("1000 bytes, which is not a whole number of the 256-byte"));
}

TEST(ReportedMistake, ADesignNeedsNoHardwareToRun) {
  Graph graph;
  const FifoId in = source(graph, {"in", 64}, 3);
  graph.add(adder({{in}}, {{sink(graph, fifo(graph, 64), 3)}}, 5));
  std::vector<Bytes> arrays = random_arrays(graph);
  Design(graph, "phoenix").run({{{ArrayId{0}, arrays[0]}}, {{ArrayId{1}, arrays[1]}}});
  EXPECT_EQ(arrays[1], sum_of({arrays[0]}, 5));
}

TEST(Mapper, CoresAddressTheNeighboursThatTheirDeviceNames) {
  const Chip& versal = all_chips()[1];
  EXPECT_TRUE(phoenix().addresses({1, 3}, {0, 3}));
  EXPECT_FALSE(phoenix().addresses({1, 3}, {2, 3}));
  EXPECT_FALSE(phoenix().addresses({1, 2}, {1, 1}));
  EXPECT_TRUE(versal.addresses({9, 1}, {8, 1}) && versal.addresses({9, 2}, {10, 2}));
  EXPECT_FALSE(versal.addresses({9, 1}, {10, 1}) || versal.addresses({9, 2}, {8, 2}));
}

Graph pair_of_kernels(Tile first, Tile second, Transport transport) {
  Graph graph;
  const FifoId between = graph.add(Fifo{"between", 64, 2, transport});
  graph.add(adder({{source(graph, {"", 64}, 2)}}, {{between}}, 1, first));
  graph.add(adder({{between}}, {{sink(graph, fifo(graph, 64), 2)}}, 2, second));
  return graph;
}

TEST(Mapper, NeighboursShareWhicheverMemoryBothAddress) {
  for (const auto& [first, second] : {std::pair<Tile, Tile>{{1, 2}, {2, 2}}, {{2, 2}, {1, 2}}}) {
    const Mapping mapping = map(pair_of_kernels(first, second, Transport::any), phoenix());
    EXPECT_EQ(mapping.used(first, "output movers"), 0);
    EXPECT_EQ(mapping.buffers[mapping.kernels[1].inputs[0]].tile, (Tile{1, 2}));
  }
  EXPECT_EQ(map(pair_of_kernels({1, 2}, {2, 2}, Transport::stream), phoenix())
                .used({1, 2}, "output movers"),
            1);
  EXPECT_THAT(refusal(pair_of_kernels({1, 2}, {3, 2}, Transport::shared)),
              HasSubstr("side by side"));
}

TEST(Mapper, MovesAProducerNextToACoreThatIsShortOfMovers) {
  Graph graph;
  std::vector<Port> inputs;
  for (int k = 0; k < 5; ++k) {
    inputs.push_back({fifo(graph, 64)});
    graph.add(adder({{source(graph, {"", 64}, 2)}}, {inputs.back()}));
  }
  graph.add(adder(inputs, {{sink(graph, fifo(graph, 64), 2)}}));
  const std::vector<Bytes> arrays = outcome(map(graph, phoenix()));
  EXPECT_EQ(arrays[5], sum_of({arrays.begin(), arrays.begin() + 5}));
}

/// Every core of vc1902 has an input, an output and one broadcast; `group` cores share a stream.
Graph whole_versal(int group) {
  Graph graph;
  const FifoId broadcast = source(graph, {"all", 16}, 1);
  const Transport transport = group > 1 ? Transport::packets : Transport::any;
  for (int core = 0; core < 400; core += group) {
    const FifoId in = source(graph, {"", 16, 2, transport}, group);
    const FifoId out = sink(graph, graph.add(Fifo{"", 16, 2, transport}), group);
    for (int k = core; k < core + group; ++k) {
      graph.add(adder({{in}, {broadcast}}, {{out}}, k, Tile{k / 8, 1 + k % 8}));
    }
  }
  return graph;
}

TEST(Mapper, PacketsLetAColumnFeedEightCores) {
  const Chip& versal = all_chips()[1];
  EXPECT_THAT(refusal(whole_versal(1), versal),
              AllOf(HasSubstr("needs 9 streams north in its column and has 6"),
                    HasSubstr("needs 8 streams south in its column and has 4"),
                    HasSubstr("packet switching")));
  const std::vector<Bytes> arrays = outcome(map(whole_versal(4), versal));
  for (std::size_t core = 0; core < 400; ++core) {
    const std::size_t in = 1 + core / 4 * 2;
    const std::size_t at = core % 4 * 16;
    ASSERT_EQ(arrays[in + 1][at], plus(plus(arrays[in][at], arrays[0][0]), std::byte(core)));
  }
}

TEST(Mapper, PlacesATreeAgainWhenItsFirstPlacesRunShortOfLinks) {
  constexpr int leaves = 128;
  Graph graph;
  for (int node = 0; node < 2 * leaves - 1; ++node) fifo(graph, 4);
  const FifoId broadcast = source(graph, {"", 4}, 1);
  for (int node = 2 * leaves - 2; node >= 0; --node) {
    const std::vector<Port> children{{FifoId{2 * node + 1}}, {FifoId{2 * node + 2}}};
    const bool is_leaf = node >= leaves - 1;
    graph.add(adder(is_leaf ? std::vector<Port>{{broadcast}} : children, {{FifoId{node}}}));
  }
  sink(graph, FifoId{0}, 1);
  const std::vector<Bytes> arrays = outcome(map(graph, all_chips()[1]));
  EXPECT_EQ(arrays[1], sum_of(std::vector(leaves, arrays[0])));
}

TEST(Mapper, RefusesWhatTheWholeDeviceLacks) {
  Graph cores;
  for (int k = 0; k < 17; ++k) cores.add(Kernel{.firings = 1});
  EXPECT_THAT(refusal(cores), HasSubstr("needs 17 cores and has 16; fuse kernels"));

  Graph reads;
  for (int k = 0; k < 9; ++k) reads.add(adder({{source(reads, {"", 64}, 1)}}, {}));
  EXPECT_THAT(refusal(reads), HasSubstr("needs 9 read movers and has 8"));

  Graph packets;
  const FifoId dealt = source(packets, {"dealt", 64, 2, Transport::packets}, 33);
  for (int k = 0; k < 33; ++k) packets.add(adder({{dealt}}, {}));
  EXPECT_THAT(refusal(packets, all_chips()[1]),
              HasSubstr("33 packet ids on one stream and has 32"));
}

TEST(Mapper, HoldsPatternsToWhatADescriptorCanWalk) {
  Graph graph;
  sink(graph, source(graph, {"in", 4}, 16), 16);
  graph.arrays[0].bytes = 1000;
  graph.reads[0].patterns = {{0, 4, {{2, 400}, {2, 100}, {2, 40}, {2, 8}}}};
  EXPECT_THAT(refusal(graph), HasSubstr("holds 3 dimensions"));
  graph.reads[0].refilled = true;
  EXPECT_NO_THROW(map(graph, phoenix()));
  graph.reads[0].patterns[0].offset = 2;
  EXPECT_THAT(refusal(graph), HasSubstr("words of 4 bytes"));
  graph.reads[0].patterns[0].offset = 452;
  EXPECT_THAT(refusal(graph), HasSubstr("reaches byte 1004, but the array has 1000"));
}

TEST(Mapper, ACubeCoreTakesItsOperandsThroughL1) {
  const Chip& ascend = all_chips()[2];
  Graph graph;
  const FifoId a = source(graph, {"A", 512}, 2);
  graph.add(adder({{a}}, {{sink(graph, fifo(graph, 512), 2)}}, 3));
  graph.kernels[0].kind = "cube";
  EXPECT_THAT(refusal(graph, ascend), HasSubstr("pipes from global to L0A"));
  graph.kernels[0].inputs[0] = {fifo(graph, 512)};
  graph.forward("staged", a, graph.kernels[0].inputs[0].fifo);
  const Mapping mapping = map(graph, ascend);
  for (const std::string memory : {"L1", "L0A", "L0C"}) {
    EXPECT_EQ(mapping.used(mapping.relays[0], "bytes of " + memory + " memory"), 1024);
  }
  const std::vector<Bytes> arrays = outcome(mapping);
  EXPECT_EQ(arrays[1], sum_of({arrays[0]}, 3));
}

TEST(Mapper, NamesWhatIsWrongWithAMalformedGraph) {
  const auto spoilt = [](auto spoil) {
    Graph graph = pair_of_kernels({0, 2}, {0, 3}, Transport::any);
    spoil(graph);
    return refusal(graph);
  };
  EXPECT_THAT(spoilt([](Graph& g) { g.kernels[1].firings = 3; }), HasSubstr("out of balance"));
  EXPECT_THAT(spoilt([](Graph& g) { fifo(g, 4); }), HasSubstr("nothing fills"));
  EXPECT_THAT(spoilt([](Graph& g) { g.kernels[1].outputs[0].hold = 3; }), HasSubstr("hold of 3"));
  EXPECT_THAT(spoilt([](Graph& g) { g.kernels[0].tile = Tile{0, 1}; }), HasSubstr("has no core"));
  EXPECT_THAT(spoilt([](Graph& g) { g.kernels[0].tile = Tile{4, 2}; }), HasSubstr("4 columns"));
  EXPECT_THAT(spoilt([](Graph& g) { g.kernels[0].inputs = {{FifoId{9}}}; }), HasSubstr("lacks"));
  EXPECT_THAT(spoilt([](Graph& g) { g.kernels[0].program_bytes = 20000; }),
              HasSubstr("20000 bytes of program memory and has 16384"));
  EXPECT_THAT(spoilt([](Graph& g) { g.writes[0].accumulate = Accumulate::int32; }),
              HasSubstr("no atomic add"));
}

}  // namespace
}  // namespace starling::npu
