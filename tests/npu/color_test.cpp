#include <npu/color.hpp>

#include "compute/devices.hpp"
#include "npu/graphs.hpp"

namespace starling::npu {
namespace {

using Byte = std::uint8_t;

constexpr FrameShape p720{1280, 720};
constexpr FrameShape p1080{1920, 1080};

std::pair<Index, Index> movers_at(const Mapping& mapping, int row) {
  if (row == 0) {
    return {mapping.used({0, 0}, "dma read movers"), mapping.used({0, 0}, "dma write movers")};
  }
  return {mapping.used({0, row}, "input movers"), mapping.used({0, row}, "output movers")};
}

std::vector<Index> blocks_at(const Mapping& mapping, int row, Buffer::Use use) {
  std::vector<Index> blocks;
  for (const Buffer& buffer : mapping.buffers) {
    if (buffer.tile == Tile{0, row} && buffer.use == use) blocks.push_back(buffer.block);
  }
  return blocks;
}

TEST(ScaledThreshold, SplitsHalfRowsThroughAMemoryTileToFourCores) {
  for (const auto& [shape, block, blocks] :
       {std::tuple(p720, 2560, 360), std::tuple(p1080, 3840, 540)}) {
    const Mapping mapping = map_color_threshold(phoenix(), shape);
    EXPECT_THAT(movers_at(mapping, 0), testing::Pair(1, 1));
    EXPECT_THAT(movers_at(mapping, 1), testing::Pair(5, 5));
    EXPECT_THAT(blocks_at(mapping, 1, Buffer::Use::relay),
                testing::ElementsAre(4 * block, 4 * block));
    for (int row = 2; row < 6; ++row) {
      EXPECT_THAT(movers_at(mapping, row), testing::Pair(1, 1));
      EXPECT_THAT(blocks_at(mapping, row, Buffer::Use::fifo), testing::ElementsAre(block, block));
      EXPECT_EQ(mapping.kernels[row - 2].firings, blocks);
    }
    // One stream carries the frame, a word a cycle.
    const double cycles = simulate(mapping, {.timing_only = true}).cycles;
    EXPECT_GT(cycles, shape.width * shape.height);
    EXPECT_LT(cycles, 1.2 * shape.width * shape.height);
  }
}

TEST(ScaledThreshold, MemorySetsTheFewestBlocksOfAFrame) {
  const Memory& staging = phoenix().kind_at({0, 1}).memories[0];
  const Memory& core = phoenix().kind_at({0, 2}).memories[0];
  const auto fewest = [](Index block) {
    return std::pair(divide_up(p720.bytes(), block), divide_up(p1080.bytes(), block));
  };
  EXPECT_THAT(fewest(staging.bytes), testing::Pair(8, 16));
  EXPECT_THAT(fewest(core.bytes), testing::Pair(57, 127));
  EXPECT_THAT(fewest(core.bytes / core.banks), testing::Pair(450, 1013));
  EXPECT_THAT(fewest(core.bytes / 4), testing::Pair(225, 507));

  const auto with_block = [](Index block) {
    Graph graph;
    const FifoId in = source(graph, {"in", block}, 1);
    graph.add(adder({{in}}, {{sink(graph, fifo(graph, block), 1)}}));
    return refusal_of([&] { map(graph, phoenix()); });
  };
  EXPECT_THAT(with_block(core.bytes / 4), testing::HasSubstr("needs 66560 bytes"));
  EXPECT_EQ(with_block(core.bytes / 4 - 256), "nothing was refused");
}

template <class Sample>
ColorThreshold<Sample> random_threshold(Random& random, int channels) {
  ColorThreshold<Sample> operation{.channels = channels};
  for (auto& rule : operation.rules) {
    rule = {ThresholdType(random.below(6)), Sample(random.below(256)), Sample(random.below(256))};
  }
  return operation;
}

TEST(ScaledThreshold, EachStripeTakesItsOwnRulesAtRunTime) {
  constexpr FrameShape shape{512, 8};
  const Mapping mapping = map_color_threshold(phoenix(), shape);
  for_all(10, [&](Random& random) {
    const Grid<Byte> frame = random_grid<Byte>(random, shape.height, 4 * shape.width, 0, 256);
    Grid<Byte> expected(frame.rows(), frame.columns());
    Grid<Byte> result(frame.rows(), frame.columns());
    Launch launch{{{frame_array, std::as_bytes(frame.values())}},
                  {{result_array, std::as_writable_bytes(result.values())}}};
    for (Index stripe = 0; stripe < 4; ++stripe) {
      ColorThreshold<Byte> operation = random_threshold<Byte>(random, 4);
      operation.image = frame.view().part({2 * stripe, 2 * stripe + 2});
      operation.result = expected.view().part({2 * stripe, 2 * stripe + 2});
      make_naive_device()->run(operation);
      launch.parameters["stripe " + std::to_string(stripe)] = threshold_parameters(operation);
    }
    simulate(mapping, launch);
    EXPECT_EQ(values_of(result.view()), values_of(expected.view()));
  });
}

TEST(ColorDetection, FusesEightKernelsOnFourCoresThatShareMemory) {
  const Mapping mapping = map_color_detect(phoenix(), p720);
  struct Row {
    int row;
    Index kernels;
    std::size_t buffers;
    Index movers_in;
    Index movers_out;
  };
  for (const auto [row, kernels, buffers, in, out] :
       {Row{5, 1, 2, 1, 1}, Row{4, 2, 1, 0, 1}, Row{3, 2, 2, 1, 0}, Row{2, 3, 3, 2, 1}}) {
    EXPECT_EQ(std::ranges::count(mapping.kernels, Tile{0, row}, &PlacedKernel::tile), kernels);
    EXPECT_EQ(blocks_at(mapping, row, Buffer::Use::fifo).size(), buffers);
    EXPECT_EQ(blocks_at(mapping, row, Buffer::Use::fused).size(), kernels - 1);
    EXPECT_THAT(movers_at(mapping, row), testing::Pair(in, out));
  }
  EXPECT_THAT(movers_at(mapping, 0), testing::Pair(1, 1));
  EXPECT_THAT(movers_at(mapping, 1), testing::Pair(1, 1));  // a multicast takes one mover

  Graph streamed = mapping.graph;
  std::ranges::find(streamed.fifos, "range 1", &Fifo::name)->transport = Transport::stream;
  EXPECT_THAT(refusal_of([&] { map(streamed, phoenix()); }),
              testing::HasSubstr("(0, 2) needs 3 input movers and has 2"));
}

TEST(ColorDetection, At1080pTheWaitingRowsMoveToTheMemoryTile) {
  Graph widened = map_color_detect(phoenix(), p720).graph;
  for (Fifo& queue : widened.fifos) queue.block += queue.block / 2;
  widened.relays[0].block = 7680;
  widened.relays[0].inputs[0].pattern = widened.relays[0].outputs[0].pattern = {};
  for (Kernel& kernel : widened.kernels) kernel.firings = 0;
  EXPECT_THAT(refusal_of([&] { map(widened, phoenix()); }),
              testing::HasSubstr("(0, 2) needs " + std::to_string(74880 + 1024) + " bytes"));
  EXPECT_EQ(map_color_detect(phoenix(), p1080).used({0, 1}, "bytes of data memory"), 6 * 7680);
}

template <class Operation, class Sample>
void expect_as_on_cpu(const Chip& chip, Operation operation, const Grid<Sample>& image) {
  Grid<Sample> expected(image.rows(), image.columns());
  Grid<Sample> result(image.rows(), image.columns());
  operation.image = image.view();
  operation.result = expected.view();
  make_naive_device()->run(operation);
  operation.result = result.view();
  TileArray array(chip, {});
  ColorDesigns(array).run(operation);
  EXPECT_EQ(values_of(result.view()), values_of(expected.view()));
  TileArray timed(chip, {.timing_only = true});
  ColorDesigns(timed).run(operation);
  EXPECT_EQ(timed.modelled_us(), array.modelled_us());
}

TEST(ColorDesigns, GiveTheCpusBytesAtAnySizeOnEveryDevice) {
  std::vector<Chip> chips = all_chips();
  chips.push_back(phoenix());
  chips.back().kinds[2].movers_in = 1;
  chips.back().kinds[2].memories[0].bytes = 4096;
  for (const Chip& chip : chips) {
    SCOPED_TRACE(chip.name);
    for_all(6, [&](Random& random) {
      const Index rows = between(random, 1, 5);
      const Index width = between(random, 1, random.below(2) == 0 ? 9 : 4000);
      const int channels = int(between(random, 1, 4));
      expect_as_on_cpu(chip, random_threshold<Byte>(random, channels),
                       random_grid<Byte>(random, rows, width * channels, 0, 256));
      expect_as_on_cpu(chip, random_threshold<float>(random, channels),
                       random_grid<float>(random, rows, width * channels, -50, 300));
      const auto hue = [&] { return Byte(std::clamp<Index>(between(random, -60, 315), 0, 255)); };
      const ColorDetect detect{.channels = 3 + channels % 2,
                               .hues = {{{hue(), hue()}, {hue(), hue()}}}};
      expect_as_on_cpu(chip, detect,
                       random_grid<Byte>(random, rows, width * detect.channels, 0, 256));
    });
  }
}

}  // namespace
}  // namespace starling::npu
