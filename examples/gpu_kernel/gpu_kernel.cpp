// Measures a quarter of the unit circle in a million strips, on the GPUs of all ranks.
#include <numeric>
#include <starling/app.hpp>
#include <starling/gpu_kernel.hpp>

struct Circle : starling::App {
  Description describe() const override {
    return {"gpu_kernel", "Compute pi on the GPUs", "mpirun -n 4 gpu_kernel"};
  }

  void run(starling::Job& job) override {
    const starling::GpuKernel<float(int, float)> area("strip, width", R"(
        float x = (float(strip) + 0.5) * width;
        return width * sqrt(1.0 - x * x);)");
    std::vector<int> strips(1 << 20);
    std::iota(strips.begin(), strips.end(), 0);
    const std::vector<float> areas = area.across(job.world, strips, 0x1p-20F);
    job.report.add("pi", 4 * std::accumulate(areas.begin(), areas.end(), 0.0));
    job.report.add("renderer", area.renderer());
  }
};

int main(int argc, char** argv) {
  Circle circle;
  return starling::run(argc, argv, circle);
}
