// Each core holds some targets and their sums, while all sources are broadcast in blocks. Job j has
// targets j, j + jobs, j + 2 jobs and so on, so that the cores have equal work even where only the
// sources before or after a target act on it.
#include <fmt/core.h>

#include "operations/designs.hpp"
#include "operations/farm.hpp"

namespace starling::npu {
namespace {

constexpr Index sources_a_block = 32;
constexpr Index least_targets = 8;
constexpr Index most_targets = 256;
constexpr Index float_bytes = sizeof(float);
constexpr double operations_a_pair = 12;

/// An input block has rows x, y and z, three of sums, and then the softening.
constexpr Index input_rows = 6;

struct Shares {
  Index targets = 0;
  Index sources = 0;
  Index width = 0;  ///< Targets in a job.
  Index jobs = 0;
  Sources acting = Sources::all;

  /// How many of a job's targets come before the body `body`.
  Index before(Index job, Index body) const {
    return divide_up(std::max<Index>(std::min(body, targets) - job, 0), jobs);
  }

  /// Calls `meet(targets, sources)` for rectangles that cover the pairs of one step. Both ranges
  /// count within their blocks.
  template <class Meet>
  void for_pairs(Index job, Index step, const Meet& meet) const {
    const Index first = step * sources_a_block;
    const Range block{0, std::min(sources_a_block, sources - first)};
    const Range all{0, before(job, targets)};
    if (acting == Sources::all) return meet(all, block);
    const bool after = acting == Sources::after_target;
    const Range inside{before(job, first), before(job, first + block.end)};
    meet(after ? Range{0, inside.begin} : Range{inside.end, all.end}, block);
    for (Index target = inside.begin; target < inside.end; ++target) {
      const Index itself = job + target * jobs - first;
      meet({target, target + 1}, after ? Range{itself + 1, block.end} : Range{0, itself});
    }
  }
};

void pull(const Shares& shares, const Farm::Step& step) {
  const View<const float> input(reinterpret_cast<const float*>(step.input.data()), input_rows,
                                shares.width);
  const View<const float> sources(reinterpret_cast<const float*>(step.common.data()), 4,
                                  sources_a_block);
  const View<float> sums(reinterpret_cast<float*>(step.output.data()), 3, shares.width);
  const float softening = input(input_rows, 0);
  if (step.step == 0) copy(input.part({3, input_rows}), sums);
  shares.for_pairs(step.job, step.step, [&](Range these, Range those) {
    if (these.empty() || those.empty()) return;
    core_arithmetic().run(
        Accelerations<float>{{input.part({0, 3}, these), sources.part({0, 4}, those),
                              sums.part({0, 3}, these), softening}});
  });
}

Farm gravity_farm(const Chip& chip, const VectorUnit& unit, const Shares& shares) {
  const double pair_cycles = operations_a_pair / unit.float_rate +
                             constant_within(chip, "gravity.inverse_root_cycles", 0, 0, 1e6);
  const auto cycles = [=](Index job, Index step) {
    Index pairs = 0;
    shares.for_pairs(job, step,
                     [&](Range these, Range those) { pairs += these.size() * those.size(); });
    return static_cast<double>(pairs) * pair_cycles;
  };
  return {.name = "gravity",
          .variant = fmt::format("{} {} {}", shares.targets, shares.sources,
                                 static_cast<int>(shares.acting)),
          .jobs = shares.jobs,
          .input_bytes = block_bytes(chip, (input_rows * shares.width + 1) * float_bytes),
          .output_bytes = block_bytes(chip, 3 * shares.width * float_bytes),
          .common_bytes = block_bytes(chip, 4 * sources_a_block * float_bytes),
          .steps = divide_up(shares.sources, sources_a_block),
          .body = [=](const Farm::Step& step) { pull(shares, step); },
          .cycles = cycles};
}

Shares shares_of(const VectorUnit& unit, const Accelerations<float>& operation) {
  const Index targets = operation.targets.columns();
  const Index fitting = (unit.room / 2 / float_bytes - 4 * sources_a_block - 8) / (input_rows + 3);
  const Index rounds = divide_up(targets, unit.cores * std::clamp<Index>(fitting, 1, most_targets));
  const Index width = std::max(divide_up(targets, rounds * unit.cores),
                               std::clamp<Index>(fitting, 1, least_targets));
  return {targets, operation.sources.columns(), width, divide_up(targets, width), operation.acting};
}

}  // namespace

void run_on(TileArray& array, const Accelerations<float>& operation) {
  if (operation.targets.empty() || operation.sources.empty()) return;
  const VectorUnit unit = VectorUnit::find(array.chip()).value();
  const Shares shares = shares_of(unit, operation);
  const Farm farm = gravity_farm(array.chip(), unit, shares);

  Grid<float> sources(farm.steps, farm.common_bytes / float_bytes, 0);
  for (Index step = 0; step < farm.steps; ++step) {
    const Range some = Range{0, sources_a_block}.shifted(step * sources_a_block);
    copy(operation.sources.part({0, 4}, some.within({0, shares.sources})),
         View<float>(&sources(step, 0), 4, sources_a_block));
  }
  const auto pack = [&](Index job, std::span<std::byte> block) {
    const View<float> input(reinterpret_cast<float*>(block.data()), input_rows, shares.width);
    for (Index i = 0; i < shares.before(job, shares.targets); ++i) {
      for (Index axis = 0; axis < 3; ++axis) {
        input(axis, i) = operation.targets(axis, job + i * shares.jobs);
        input(3 + axis, i) = operation.sums(axis, job + i * shares.jobs);
      }
    }
    input(input_rows, 0) = operation.softening;
  };
  const auto unpack = [&](Index job, std::span<const std::byte> block) {
    const View<const float> sums(reinterpret_cast<const float*>(block.data()), 3, shares.width);
    for (Index i = 0; i < shares.before(job, shares.targets); ++i) {
      for (Index axis = 0; axis < 3; ++axis) {
        operation.sums(axis, job + i * shares.jobs) = sums(axis, i);
      }
    }
  };
  run_farm(array, farm, std::as_bytes(sources.values()), pack, unpack);
}

}  // namespace starling::npu
