#include <fmt/format.h>

#include <set>

#include "backends/backend.hpp"
#include "core/bytes.hpp"
#include "gles/gles_device.hpp"

namespace starling {
namespace {

/// Nodes may differ, so the report names every renderer among them.
void report_renderers(Job& job, const gles::Renderer& renderer) {
  ByteWriter mine;
  mine.put_all(renderer.name);
  const Bytes all = job.world.gather(mine.take());
  std::set<std::string> names;
  for (ByteReader reader(all); !reader.done();) names.insert(reader.get_string());
  const std::string text = fmt::format("{}", fmt::join(names, " + "));

  std::array<Index, 2> ranks{renderer.software, renderer.precision == gles::Precision::medium};
  job.world.sum_elements(ranks);
  const auto [software, medium] = ranks;
  job.report.add("renderer", text);
  job.report.add("software_renderer", software > 0);
  job.report.add("shader_precision", std::string(medium > 0 ? "medium" : "high"));
  if (software > 0) {
    job.warn(fmt::format("OpenGL ES is a software renderer here, not a GPU: {}", text));
  }
}

void report_product_sums(Job& job, const gles::ProductSums& mine) {
  std::array<Index, 2> sums{mine.all, mine.on_cpu};
  job.world.sum_elements(sums);
  if (sums[0] == 0) return;
  const double share = static_cast<double>(sums[1]) / static_cast<double>(sums[0]);
  job.report.add("recomputed_on_cpu", share);
  if (share >= 0.1) {
    job.warn(fmt::format(
        "the CPU computed {:.0f}% of the products' sums again, because their terms were not finite "
        "or lay too far apart in size for the GPU",
        100 * share));
  }
}

}  // namespace

Backend start_gles(const BackendRequest& request) {
  if (!request.variant.empty() && request.variant != "half") {
    throw InputError(fmt::format("--backend: 'gles:{}' is not gles or gles:half", request.variant));
  }
  auto device = gles::make_device({.half = request.variant == "half", .warn = request.warn});
  const auto finish = [gpu = device.get()](Job& job) {
    report_renderers(job, gpu->renderer());
    report_product_sums(job, gpu->product_sums());
  };
  return {std::move(device), finish};
}

}  // namespace starling
