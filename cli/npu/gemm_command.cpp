#include <fmt/format.h>

#include <algorithm>

#include <starling/bytes.hpp>
#include <starling/text.hpp>

#include "cluster/trace.hpp"
#include "commands.hpp"
#include "gemm_trial.hpp"
#include "runtime/npu_report.hpp"

namespace starling {
namespace {

constexpr Index longest_side = Index{1} << 20;

npu::Shape parse_shape(const std::string& text, Index longest) {
  const std::vector<Index> sides = parse_sides(text, "MxKxN", longest);
  return {sides[0], sides[1], sides[2]};
}

std::string text_of(npu::Shape shape) {
  return fmt::format("{}x{}x{}", shape.m, shape.k, shape.n);
}

void report_plan(Report& report, const npu::Chip& chip, const npu::GemmPlan& plan) {
  const std::string cores = fmt::format("{}x{}", plan.cores.rows, plan.cores.columns);
  // With pipes, a depth of 1 means a single buffer, so doubled loads go by 2 even if K has one
  // step.
  const Index least = plan.double_loads && !chip.has_streams() ? 2 : plan.operand_buffers / 2;
  const Index depth = std::max(plan.load_depth, least);
  report.add("device", chip.name);
  report.add("shape", text_of(plan.product.shape));
  report.add("type", std::string(npu::name_of(plan.product.type)));
  report.add("cores", cores);
  report.add("block", text_of(plan.block));
  report.add("split_k", plan.split_k);
  report.add("load_depth", depth);
  report.add("c_buffers", plan.c_buffers);
  report.add("working_cores", plan.working_cores());
  report.say(fmt::format("{} in {} on {} of {}'s cores", text_of(plan.product.shape),
                         npu::name_of(plan.product.type), plan.working_cores(), chip.name));
  report.say(fmt::format("Plan: --cores {} --block {} --split-k {} --load-depth {} --c-buffers {}",
                         cores, text_of(plan.block), plan.split_k, depth, plan.c_buffers));
  if (plan.b_load_depth < plan.load_depth) {
    report.say(fmt::format("B has room for a load depth of only {}", plan.b_load_depth));
  }
}

class GemmCommand final : public App {
 public:
  Description describe() const override {
    return {"npu gemm", "Model a matrix product on a tile array",
            "starling npu gemm --device phoenix --shape 512x512x512 --type int8"};
  }

  void declare(Options& options) override {
    const auto shape = [this](const std::string& text) {
      shape_ = parse_shape(text, longest_side);
    };
    const auto block = [this](const std::string& text) {
      choices_.block = parse_shape(text, 16384);
    };
    const auto cores = [this](const std::string& text) {
      const std::vector<Index> sides = parse_sides(text, "RxC", 65536);
      choices_.cores = {sides[0], sides[1]};
    };
    declare_device(options, device_);
    options.add_parsed("shape", shape, "MxKxN", "An MxK matrix times a KxN matrix");
    options.add("type", type_, "NAME", "The operands' type; sums are int32 or fp32")
        .one_of({npu::type_names.begin(), npu::type_names.end()});
    options.add_parsed("cores", cores, "RxC",
                       "Rows of cores over M and columns over N (default: chosen)");
    options.add_parsed("block", block, "MxKxN", "What a core multiplies at once (default: chosen)");
    options
        .add("split-k", choices_.split_k, "PARTS",
             "Give each part of K its own cores (default: chosen)")
        .within(1, 4096);
    options
        .add("load-depth", choices_.load_depth, "N", "Blocks fetched in one load (default: chosen)")
        .within(1, 512);
    options
        .add("c-buffers", choices_.c_buffers, "N",
             "The depth of a core's output FIFO (default: chosen)")
        .within(1, 64);
    options.add_flag("bias", product_.bias, "Start the sums from a third matrix");
    options.add_flag("relu", product_.rectify, "Pass C through ReLU before it leaves the cores");
    options.add_flag("timing-only", timing_only_,
                     "Skip the arithmetic; the modelled time is the same");
    options.add("layout", layout_, "FILE.svg", "Draw the placement");
  }

  void run(Job& job) override {
    if (!shape_ || type_.empty()) {
      throw InputError(fmt::format("--{} is missing; for example, {}", shape_ ? "type" : "shape",
                                   describe().example));
    }
    if (!job.world.is_root()) return;
    const World alone = job.world.first(1);
    product_.shape = *shape_;
    product_.type =
        static_cast<npu::Type>(std::ranges::find(npu::type_names, type_) - npu::type_names.begin());
    const std::unique_ptr<OutputFile> layout = open_layout(layout_);
    npu::TileArray array(npu::load_chip(device_), {tracing(), timing_only_});
    const npu::Gemm gemm = planned(array.chip());
    const GemmTrial trial = try_product(array, gemm, job.seed);

    report_plan(job.report, array.chip(), gemm.plan());
    report_arrays(job, alone, array, layout.get());
    report_outcome(job.report, array, trial);
  }

 private:
  /// The mapper's remedies are changes to a graph, which here only the options can make.
  npu::Gemm planned(const npu::Chip& chip) const {
    try {
      return {chip, product_, choices_};
    } catch (const npu::DoesNotFit& refusal) {
      std::vector<std::string_view> given;
      if (choices_.cores) given.emplace_back("--cores");
      if (choices_.block) given.emplace_back("--block");
      if (choices_.split_k > 1) given.emplace_back("--split-k");
      if (choices_.load_depth > 1) given.emplace_back("--load-depth");
      if (choices_.c_buffers > 1) given.emplace_back("--c-buffers");
      if (given.empty()) throw;
      throw InputError(fmt::format("{}. For this product, lower {}, or leave {} to the mapper",
                                   refusal.what(), joined(given, " or "),
                                   given.size() == 1 ? "it" : "them"));
    }
  }

  void report_outcome(Report& report, const npu::TileArray& array, GemmTrial trial) const {
    const double rate = 2e-3 * static_cast<double>(shape_->m * shape_->k) *
                        static_cast<double>(shape_->n) / array.modelled_us();
    report.add("backend", "npu:" + array.chip().name);
    report.add("modelled_gops", rate);
    report.add("timing_only", timing_only_);
    report.say(fmt::format("Modelled rate: {:.1f} GOP/s", rate));
    if (timing_only_) return report.say("Timing only: nothing was computed");
    report.add("/ran_on/matrix_product", "npu:" + array.chip().name);
    report.add("max_error", trial.max_error);
    report.add("checksum", checksum_text(trial.checksum));
    report.say(fmt::format("C agrees with the CPU's product; the largest difference is {:.2g}",
                           trial.max_error));
  }

  std::string device_ = "phoenix";
  std::optional<npu::Shape> shape_;
  std::string type_;
  npu::Product product_;
  npu::GemmChoices choices_;
  bool timing_only_ = false;
  std::string layout_;
};

}  // namespace

std::unique_ptr<App> make_npu_gemm_command() {
  return std::make_unique<GemmCommand>();
}

}  // namespace starling
