#include <fmt/format.h>

#include <set>

#include <starling/bytes.hpp>
#include <starling/text.hpp>

#include "backends/backend.hpp"
#include "compute/devices.hpp"
#include "gles/gles_device.hpp"

namespace starling {
namespace {

/// Nodes may differ, so the report names every renderer among them.
void report_renderers(Job& job, const gles::Renderer* renderer) {
  ByteWriter mine;
  std::array<Index, 2> ranks{};
  if (renderer != nullptr) {
    mine.put_all(renderer->name);
    ranks = {renderer->software, renderer->precision == gles::Precision::medium};
  }
  const Bytes all = job.world.gather(mine.take());
  job.world.sum_elements(ranks);
  std::set<std::string> names;
  for (ByteReader reader(all); !reader.done();) names.insert(reader.get_string());
  const std::string text = joined(names, " + ");

  const auto [software, medium] = ranks;
  job.report.add("renderer", text);
  job.report.add("software_renderer", software > 0);
  job.report.add("shader_precision", std::string(medium > 0 ? "medium" : "high"));
  if (software > 0) {
    job.warn(fmt::format(
        "OpenGL ES is a software renderer here, not a GPU: {}. On a node that has a GPU, join the "
        "group render",
        text));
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

void report_failures(Job& job, Index mine) {
  const Index failures = job.world.sum(mine);
  job.report.add("failed_draws", failures);
  if (failures == 0) return;
  job.warn(
      fmt::format("the GPU failed to finish {}, so that work was redone on the CPU or drawn again; "
                  "dmesg on the nodes may tell why",
                  counted(failures, "draw")));
}

/// Every rank calls this. `gpu` is null on one that has none.
void report_gpus(Job& job, const gles::GlesDevice* gpu) {
  report_renderers(job, gpu != nullptr ? &gpu->renderer() : nullptr);
  report_product_sums(job, gpu != nullptr ? gpu->product_sums() : gles::ProductSums{});
  report_failures(job, gpu != nullptr ? gpu->counts().failures : 0);
}

/// Null if this node has no GPU that works, and `doctor` then says why.
std::unique_ptr<gles::GlesDevice> hardware_gpu() {
  try {
    auto gpu = gles::make_device({});
    if (!gpu->renderer().software) return gpu;
  } catch (const InputError&) {
    throw;
  } catch (const Error&) {
    return nullptr;
  }
  return nullptr;
}

}  // namespace

Backend start_gles(const BackendRequest& request) {
  if (!request.variant.empty() && request.variant != "half") {
    throw InputError(fmt::format("--backend: 'gles:{}' is not gles or gles:half", request.variant));
  }
  auto device = gles::make_device({.half = request.variant == "half", .warn = request.warn});
  const auto finish = [gpu = device.get()](Job& job) { report_gpus(job, gpu); };
  return {std::move(device), finish};
}

// The NPU is a model, and a software renderer has only the CPU's cores, so neither can be fastest.
Backend start_fastest(const BackendRequest& /*request*/) {
  auto device = hardware_gpu();
  const auto finish = [gpu = device.get()](Job& job) {
    if (job.world.sum(gpu != nullptr ? 1 : 0) == 0) return;
    job.report.add("backend", std::string("auto"));  // Rank 0 may be one without a GPU.
    report_gpus(job, gpu);
  };
  if (!device) return {make_cpu_device(), finish};
  return {std::move(device), finish, take_fastest()};
}

}  // namespace starling
