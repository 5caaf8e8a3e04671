#include <fmt/core.h>

#include <starling/bytes.hpp>
#include <starling/table_options.hpp>

#include "apps/apps.hpp"
#include "matmul/product.hpp"

namespace starling::matmul {
namespace {

class MatmulApp final : public App, Settings {
 public:
  Description describe() const override {
    return {.name = "matmul",
            .summary = "Multiply two matrices across the ranks",
            .example = "mpirun -n 4 starling matmul a.npy b.npy --out c.npy --verify",
            .resumes = true,
            .balances = true};
  }

  void declare(Options& options) override {
    const auto parse_shape = [this](const std::string& text) {
      const auto sides = parse_sides(text, "MxKxN", longest_matrix_side);
      shape = {sides[0], sides[1], sides[2]};
    };
    const auto parse_grid = [this](const std::string& text) {
      const auto sides = parse_sides(text, "ROWSxCOLUMNS", most_planned_ranks);
      grid_rows = narrow<int>(sides[0]);
      grid_columns = narrow<int>(sides[1]);
    };
    options.add_optional_argument("A", a_path, "The left matrix: .npy, CSV or Matrix Market");
    options.add_optional_argument("B", b_path, "The right matrix");
    options.add("out", out_path, "C", "Write the product to a .npy, .csv or .mtx file");
    options.add("size", size, "N", "Generate two NxN matrices in place of files")
        .within(1, longest_matrix_side);
    options.add_parsed("shape", parse_shape, "MxKxN", "Generate an MxK and a KxN matrix");
    options
        .add("precision", precision, "NAME",
             "Default: that of .npy files; double for text, else single")
        .one_of({"single", "double"});
    options.add("plan", scheme, "NAME", "A 2-D grid of ranks, or slices of A with all of B")
        .one_of({"grid", "phineas"});
    options.add_parsed("grid", parse_grid, "RxC", "The grid's rows and columns (default: chosen)");
    options.add("split-k", parts, "PARTS", "Cut K into parts (default: chosen from the shape)")
        .within(1, 4096);
    options.add("repeat", repeats, "N", "Multiply N times and report the fastest").within(1, 1e6);
    options.add_flag("verify", verify, "Check the product, at a small share of its cost");
    options.add_flag("no-checksum", leaves_product, "Leave the product on the ranks");
    options.add("memory", megabytes, "MB", "The most a rank may use (default: what is free)")
        .within(1, 1e9);
    options.add_flag("dry-run", dry_run, "Print the plan and stop");
    options.add("ranks", planned_ranks, "N", "With --dry-run, plan for N ranks")
        .within(1, most_planned_ranks);
    declare_table_formats(options, formats);
  }

  void run(Job& job) override {
    check();
    const Outcome outcome = multiply(job, *this);
    if (!job.world.is_root()) return;
    const int ranks = planned_ranks.value_or(job.world.size());
    report_plan(job.report, outcome.plan, ranks);
    if (!dry_run) report_product(job.report, outcome, ranks);
  }

 private:
  void check() const {
    const int sources = (has_files() ? 1 : 0) + (size ? 1 : 0) + (shape ? 1 : 0);
    if (sources != 1) {
      throw InputError(fmt::format("give {}one of: two files A and B, --size N, or --shape MxKxN",
                                   sources > 1 ? "only " : ""));
    }
    if (has_files() && b_path.empty()) {
      throw InputError(fmt::format("B is missing: give a second matrix to multiply {} by", a_path));
    }
    if (scheme == "phineas" && (parts.value_or(1) > 1 || grid_rows > 0)) {
      throw InputError("--plan phineas cuts only the rows of A; leave out --split-k and --grid");
    }
    if (leaves_product && !out_path.empty()) {
      throw InputError("--no-checksum leaves the product on the ranks; leave out --out");
    }
    if (planned_ranks && !dry_run) {
      throw InputError("--ranks goes with --dry-run; to run on N ranks, start with mpirun -n N");
    }
  }

  void report_plan(Report& report, const Plan& plan, int ranks) const {
    const std::string used = plan.element_bytes == sizeof(double) ? "double" : "single";
    report.add("shape", plan.shape.text());
    report.add("precision", used);
    report.add("plan", plan.name());
    report.add("working_ranks", Index{plan.working_ranks()});
    report.add("split_k", Index{plan.parts});
    report.add("bytes_per_rank", static_cast<Index>(plan.bytes_per_rank()));
    report.say(fmt::format("{} in {} precision", plan.shape.text(), used));
    std::vector<std::string> lines = plan.description(ranks);
    if (!dry_run) lines.resize(1);
    for (std::string& line : lines) report.say(std::move(line));
  }

  void report_product(Report& report, const Outcome& outcome, int ranks) const {
    const Plan& plan = outcome.plan;
    const auto [m, k, n] = plan.shape;
    if (outcome.resumed_from) {
      report.say(fmt::format("resumed from term {} of {}", *outcome.resumed_from, k * repeats));
    }
    std::vector<double> shares(ranks);
    for (int rank = 0; rank < plan.working_ranks(); ++rank) {
      shares[rank] = real(plan.block_of(*plan.seat_of(rank)).size()) / real(m * n) / plan.layers;
    }
    const double gflops = 2e-9 * real(m * n) * real(k) / outcome.seconds;
    report.add("shares", shares);
    report.add("gflops", gflops);
    report.add("multiply_seconds", outcome.seconds);
    report.say(fmt::format("{:.4g} GFLOP/s, {:.3g} s a product", gflops, outcome.seconds));
    if (outcome.max_error) {
      report.add("max_error", *outcome.max_error);
      report.say(fmt::format("verified: largest relative error {:.2g}", *outcome.max_error));
    }
    std::size_t width = 0;
    for (const std::string& cell : outcome.cells) width = std::max(width, cell.size());
    std::string line;
    for (Index count = 0; const std::string& cell : outcome.cells) {
      line += fmt::format("{:>{}}", cell, width + 2);
      if (++count % n == 0) report.say(std::exchange(line, {}));
    }
    if (leaves_product) return;
    report.add("checksum", checksum_text(outcome.checksum));
    report.say("checksum " + checksum_text(outcome.checksum));
    if (!out_path.empty()) report.say("wrote " + out_path);
  }
};

}  // namespace
}  // namespace starling::matmul

std::unique_ptr<starling::App> starling::make_matmul_app() {
  return std::make_unique<matmul::MatmulApp>();
}
