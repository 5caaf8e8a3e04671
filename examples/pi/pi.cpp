// Integrates 4 / (1 + x²) over [0, 1] by the midpoint rule. The blocks are the same on any cluster,
// and their sums are added in order, so the answer has the same bits on any ranks and threads.
#include <starling/app.hpp>

using starling::Index;

struct Pi : starling::App {
  Index steps = 100'000'000;

  Description describe() const override {
    return {"pi", "Compute pi by integration", "mpirun -n 4 pi --steps 1e9"};
  }

  void declare(starling::Options& options) override {
    options.add("steps", steps, "N", "Intervals of the midpoint rule").within(1, 1e13);
  }

  void run(starling::Job& job) override {
    const starling::Partition blocks(steps, 4096);
    const starling::Range mine = starling::Partition(4096, job.world.size())[job.world.rank()];
    const double width = 1 / static_cast<double>(steps);
    std::vector<double> areas(starling::narrow<std::size_t>(mine.size()));
#pragma omp parallel for
    for (std::size_t i = 0; i < areas.size(); ++i) {
      const starling::Range block = blocks[static_cast<int>(mine.begin + i)];
      double heights = 0;
      for (Index step = block.begin; step < block.end; ++step) {
        const double x = (static_cast<double>(step) + 0.5) * width;
        heights += 4 / (1 + x * x);
      }
      areas[i] = heights * width;
    }
    job.report.add("pi", job.world.reduce(areas, 0.0));
  }
};

int main(int argc, char** argv) {
  Pi pi;
  return starling::run(argc, argv, pi);
}
