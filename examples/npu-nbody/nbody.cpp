// Gravity on a modelled VC1902. Each core keeps 32 bodies, while the positions and masses of all
// bodies are broadcast past it. Four cores share a stream each way, by packet switching.
#include <array>
#include <cmath>
#include <random>
#include <sstream>

#include <starling/app.hpp>
#include <starling/npu.hpp>
#include <starling/output_file.hpp>

using starling::Index;
namespace npu = starling::npu;

constexpr int lanes = 32;
constexpr Index most_cores = 400;
constexpr Index cores_in_a_group = 4;
constexpr float softening_squared = 1000;
constexpr double cycles_a_pair = 21.5;  // between the published runs, which take from 14 to 27

using Lanes = std::array<float, lanes>;

/// What a core owns: 224 words.
struct Bodies {
  std::array<Lanes, 3> position;
  std::array<Lanes, 3> velocity;
  Lanes mass;
};

/// What is broadcast: 128 words.
struct Sources {
  std::array<Lanes, 3> position;
  Lanes mass;
};

/// One block of sources' share of an Euler step, with G and dt both 1.
void attract(const Bodies& old, const Sources& sources, Bodies& next) {
  std::array<Lanes, 3> pull{};
  for (int j = 0; j < lanes; ++j) {
    for (int i = 0; i < lanes; ++i) {
      const float x = sources.position[0][j] - old.position[0][i];
      const float y = sources.position[1][j] - old.position[1][i];
      const float z = sources.position[2][j] - old.position[2][i];
      const float square = softening_squared + x * x + y * y + z * z;
      const float strength = sources.mass[j] / (square * std::sqrt(square));
      pull[0][i] += strength * x;
      pull[1][i] += strength * y;
      pull[2][i] += strength * z;
    }
  }
  for (int axis = 0; axis < 3; ++axis) {
    for (int i = 0; i < lanes; ++i) next.velocity[axis][i] += pull[axis][i];
  }
}

Bodies drifted(Bodies bodies) {
  for (int axis = 0; axis < 3; ++axis) {
    for (int i = 0; i < lanes; ++i) bodies.position[axis][i] += bodies.velocity[axis][i];
  }
  return bodies;
}

/// The graph of one step. With more blocks of bodies than cores, each core takes several rounds.
struct Step {
  Step(Index core_count, Index round_count, Index group) : cores(core_count), rounds(round_count) {
    graph.read({.name = "broadcast",
                .array = sources,
                .fifo = broadcast,
                .patterns = {{0, blocks * Index{sizeof(Sources)}, {{rounds, 0}}}}});
    const auto transport = group > 1 ? npu::Transport::packets : npu::Transport::stream;
    for (Index first = 0; first < cores; first += group) {
      const std::string name = std::to_string(first / group);
      const auto in = graph.add(npu::Fifo{"in " + name, bytes, 2, transport});
      const auto out = graph.add(npu::Fifo{"out " + name, bytes, 2, transport});
      const npu::Pattern share{first * bytes, group * bytes, {{rounds, cores * bytes}}};
      graph.read({.array = before, .fifo = in, .patterns = {share}});
      graph.write({.array = after, .fifo = out, .patterns = {share}});
      for (Index core = first; core < first + group; ++core) add_core(core, in, out);
    }
  }

  /// Two kernels take turns on a core: one sums, and the other forwards its result.
  void add_core(Index core, npu::FifoId in, npu::FifoId out) {
    const std::string name = std::to_string(core);
    const auto result = graph.add(npu::Fifo{"result " + name, bytes, 1});
    const auto sum = [steps = blocks](const npu::Firing& firing) {
      const Bodies& old = firing.input<Bodies>(0)[0];
      Bodies& next = firing.output<Bodies>(0)[0];
      if (firing.index % steps == 0) next = drifted(old);
      attract(old, firing.input<Sources>(1)[0], next);
    };
    const auto forward = [](const npu::Firing& firing) {
      firing.output<Bodies>(0)[0] = firing.input<Bodies>(0)[0];
    };
    const npu::Tile tile{static_cast<int>(core / 8), static_cast<int>(1 + core % 8)};
    graph.add(npu::Kernel{.name = "gravity " + name,
                          .inputs = {{in, blocks}, {broadcast}},
                          .outputs = {{result, blocks}},
                          .body = sum,
                          .cycles = cycles_a_pair * lanes * lanes,
                          .stack_bytes = 2000,
                          .tile = tile});
    graph.add(npu::Kernel{.name = "forward " + name,
                          .inputs = {{result}},
                          .outputs = {{out}},
                          .body = forward,
                          .cycles = bytes / 32.0,
                          .tile = tile});
  }

  static constexpr Index bytes = sizeof(Bodies);
  Index cores;
  Index rounds;
  Index blocks = cores * rounds;
  npu::Graph graph{.name = "n-body"};
  npu::ArrayId before = graph.add(npu::Array{"before", blocks* bytes});
  npu::ArrayId after = graph.add(npu::Array{"after", blocks* bytes});
  npu::ArrayId sources = graph.add(npu::Array{"sources", blocks* Index{sizeof(Sources)}});
  npu::FifoId broadcast = graph.add(npu::Fifo{"sources", sizeof(Sources)});
};

struct Nbody : starling::App {
  Index count = 12'800;
  Index steps = 1;
  bool unswitched = false;
  std::string out;
  std::string layout;

  Description describe() const override {
    return {.name = "npu-nbody",
            .summary = "Step bodies on the 400 cores of a modelled VC1902",
            .example = "npu-nbody --bodies 12800 --layout nbody.svg",
            .computes = false};
  }

  void declare(starling::Options& options) override {
    options.add("bodies", count, "N", "How many, in a cube").within(1, 200'000);
    options.add("steps", steps, "N", "Euler steps").within(0, 1e6);
    options.add_flag("unswitched", unswitched, "Give every core streams of its own");
    options.add("out", out, "FILE.csv", "Write the bodies");
    options.add("layout", layout, "FILE.svg", "Draw the placement");
  }

  void run(starling::Job& job) override {
    if (!job.world.is_root()) return;
    const Index rounds = starling::divide_up(count, most_cores * lanes);
    const Index cores =
        starling::round_up(starling::divide_up(count, rounds * lanes), cores_in_a_group);
    const Step step(cores, rounds, unswitched ? 1 : cores_in_a_group);
    const npu::Design design(step.graph, "vc1902");
    if (!layout.empty()) save(layout, design.layout_svg());

    std::vector<Bodies> bodies = cube(step.blocks);
    npu::Result result;
    for (Index done = 0; done < steps; ++done) {
      std::vector<Sources> sources;
      sources.reserve(bodies.size());
      for (const Bodies& block : bodies) sources.push_back({block.position, block.mass});
      const std::vector<Bodies> old = bodies;
      result = design.run({.inputs = {{step.before, std::as_bytes(std::span(old))},
                                      {step.sources, std::as_bytes(std::span(sources))}},
                           .outputs = {{step.after, std::as_writable_bytes(std::span(bodies))}}});
    }
    if (!out.empty()) save(out, table(bodies));
    job.report.add("bodies", count);
    job.report.add("cores", cores);
    job.report.add("modelled_us", result.modelled_us * static_cast<double>(steps));
    job.report.add("modelled_bottleneck", result.bottleneck);
  }

  /// The blocks are filled up with massless bodies, which pull on nothing.
  std::vector<Bodies> cube(Index blocks) const {
    std::minstd_rand random(1);
    const auto within = [&](float reach) {
      return reach * (static_cast<float>(random() % 20'001) / 10'000 - 1);
    };
    std::vector<Bodies> bodies(starling::narrow<std::size_t>(blocks));
    for (int body = 0; body < count; ++body) {
      Bodies& block = bodies[body / lanes];
      for (Lanes& axis : block.position) axis[body % lanes] = within(1000);
      for (Lanes& axis : block.velocity) axis[body % lanes] = within(2);
      block.mass[body % lanes] = 100 + within(50);
    }
    return bodies;
  }

  std::string table(const std::vector<Bodies>& bodies) const {
    std::ostringstream text;
    text.precision(9);
    text << "mass,x,y,z,vx,vy,vz\n";
    for (int body = 0; body < count; ++body) {
      const Bodies& block = bodies[body / lanes];
      text << block.mass[body % lanes];
      for (const Lanes& axis : block.position) text << ',' << axis[body % lanes];
      for (const Lanes& axis : block.velocity) text << ',' << axis[body % lanes];
      text << '\n';
    }
    return text.str();
  }

  static void save(const std::string& path, const std::string& text) {
    starling::OutputFile file(path);
    file.write(text);
    file.commit();
  }
};

int main(int argc, char** argv) {
  Nbody nbody;
  return starling::run(argc, argv, nbody);
}
