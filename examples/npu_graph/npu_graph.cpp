// Counts the samples above a level on four cores of a simulated tile array:
//
//     npu_graph [DEVICE]

#include <cmath>
#include <cstdio>
#include <numeric>
#include <vector>

#include <starling/npu.hpp>

namespace npu = starling::npu;
using starling::Index;

constexpr Index cores = 4;
constexpr Index block = 1024 * sizeof(float);
constexpr Index blocks_per_core = 64;
constexpr Index share = blocks_per_core * block;

void count_above(const npu::Firing& firing) {
  std::int32_t& count = firing.output<std::int32_t>(0)[0];
  if (firing.index == 0) count = 0;
  for (const float sample : firing.input<float>(0)) count += sample > firing.parameters[0] ? 1 : 0;
}

int main(int argc, char** argv) try {
  npu::Graph graph{"count"};
  const npu::ArrayId samples = graph.add(npu::Array{"samples", cores * share});
  const npu::ArrayId counts = graph.add(npu::Array{"counts", cores * 4});
  for (Index core = 0; core < cores; ++core) {
    const std::string number = std::to_string(core);
    const npu::FifoId in = graph.add(npu::Fifo{"samples " + number, block});
    const npu::FifoId out = graph.add(npu::Fifo{"count " + number, 4});
    graph.read(
        {.array = samples, .fifo = in, .patterns = {{.offset = core * share, .run = share}}});
    graph.add(npu::Kernel{.name = "count " + number,
                          .inputs = {{in}},
                          .outputs = {{.fifo = out, .hold = blocks_per_core}},
                          .body = count_above,
                          .cycles = 128,  // eight samples a cycle
                          .parameters = {0}});
    graph.write({.array = counts, .fifo = out, .patterns = {{.offset = core * 4, .run = 4}}});
  }
  const npu::Design design(graph, argc > 1 ? argv[1] : "phoenix");

  std::vector<float> wave(cores * share / sizeof(float));
  for (std::size_t k = 0; k < wave.size(); ++k) wave[k] = std::sin(static_cast<float>(k));
  std::vector<std::int32_t> found(cores);
  npu::Launch launch;
  launch.inputs[samples] = std::as_bytes(std::span(wave));
  launch.outputs[counts] = std::as_writable_bytes(std::span(found));

  // The level is a run-time parameter, so one design serves for all.
  for (const double level : {0.0, 0.5}) {
    for (const npu::Kernel& kernel : graph.kernels) launch.parameters[kernel.name] = {level};
    const npu::Result result = design.run(launch);
    std::printf("%d of %zu samples exceed %g; modelled time %.1f us, held up by %s\n",
                std::accumulate(found.begin(), found.end(), 0), wave.size(), level,
                result.modelled_us, result.bottleneck.c_str());
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "npu_graph: %s\n", error.what());
  return 2;
}
