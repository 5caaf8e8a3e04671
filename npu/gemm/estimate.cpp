// A product's time in closed form, from the same rates as the simulator's. It only ranks plans.
#include "gemm/plan.hpp"

namespace starling::npu {
namespace {

double real(Index value) {
  return static_cast<double>(value);
}

/// What one k-step asks of each stage, in cycles.
struct Demand {
  double load = 0;    ///< Of the busiest mover that reads main memory.
  double pass = 0;    ///< From the staging memory to the core.
  double memory = 0;  ///< Of main memory, by all cores together.
  double first = 0;   ///< Until the first step can start.
};

struct Loads {
  Loads(const MatrixUnit& unit, const GemmPlan& plan, const Geometry& sizes) {
    const auto [m, k, n] = plan.block;
    const Index element = sizes.element;
    const bool shares = unit.chip->has_streams();
    const double reads_of_a = real(sizes.column_blocks / (shares ? plan.cores.columns : 1));
    const double reads_of_b = real(sizes.row_blocks / sizes.sharers);
    const Index b_array = sizes.b_depth * sizes.padded.n * element;
    const auto per_step = [&](const Access& access, Index depth) {
      const AccessCost cost = cost_of(unit.chip->main_memory, access);
      return AccessCost{cost.mover / real(depth), cost.shared / real(depth)};
    };
    a = per_step({false, m, plan.load_depth * k * element, sizes.padded.k * element,
                  sizes.padded.m * sizes.padded.k * element, reads_of_a},
                 plan.load_depth);
    const Index deep = plan.b_load_depth * k;
    b = per_step(
        unit.transposed_b
            ? Access{false, n, deep * element, sizes.b_depth * element, b_array, reads_of_b}
            : Access{false, deep, n * element, sizes.padded.n * element, b_array, reads_of_b},
        plan.b_load_depth);
    c = cost_of(unit.chip->main_memory, {true, m, n * sum_bytes, sizes.padded.n * sum_bytes,
                                         sizes.padded.m * sizes.padded.n * sum_bytes});
  }

  AccessCost a;
  AccessCost b;
  AccessCost c;
};

Demand on_streams(const MatrixUnit& unit, const GemmPlan& plan, const Geometry& sizes,
                  const Loads& loads) {
  const double stream =
      real(std::max(sizes.a_bytes, sizes.b_bytes)) / unit.chip->streams.bytes_per_cycle +
      unit.kind->block_cycles;
  Demand demand{.load = std::max({stream, loads.a.mover, loads.b.mover}),
                .pass = stream,
                .memory = real(plan.split_k) * (real(plan.cores.rows) * loads.a.shared +
                                                real(plan.cores.columns) * loads.b.shared)};
  demand.first = std::max(demand.load, demand.memory);
  if (unit.staging != nullptr) demand.first = demand.first * real(plan.load_depth) + stream;
  return demand;
}

double passing(const TileKind& kind, std::size_t operand, Index bytes) {
  const std::string& memory = kind.memories[kind.memory_of(operand, false)].name;
  for (const auto& [name, from, to, pace, atomic] : kind.pipes) {
    if (to != memory || from == global_memory) continue;
    return pace.block_cycles + (pace.bytes_per_cycle > 0 ? real(bytes) / pace.bytes_per_cycle : 0);
  }
  return 0;
}

Demand on_pipes(const MatrixUnit& unit, const GemmPlan& plan, const Geometry& sizes,
                const Loads& loads) {
  Demand demand{
      .load = loads.a.mover + loads.b.mover,
      .pass = passing(*unit.kind, 0, sizes.a_bytes) + passing(*unit.kind, 1, sizes.b_bytes),
      .memory = real(plan.working_cores()) * (loads.a.shared + loads.b.shared)};
  demand.first = std::max(demand.load, demand.memory) * real(plan.load_depth) + demand.pass;
  if (!plan.double_loads) demand.load = std::max(demand.load, demand.memory) + demand.pass;
  return demand;
}

}  // namespace

double estimate_us(const MatrixUnit& unit, const GemmPlan& plan) {
  const Chip& chip = *unit.chip;
  const Geometry sizes(unit, plan);
  const Loads loads(unit, plan, sizes);
  const Demand demand = (chip.has_streams() ? on_streams : on_pipes)(unit, plan, sizes, loads);
  const double kernel = unit.cycles(plan.block);
  const double moving = std::max({demand.load, demand.pass, demand.memory});
  const double step = std::max(kernel, moving);

  // A block of C leaves its core in `leaving`, and all blocks of a round are written in `writing`.
  const double group = real(std::min(plan.cores.rows, cores_in_a_group));
  const double leaving =
      chip.has_streams() ? real(sizes.c_bytes) / chip.streams.bytes_per_cycle : loads.c.mover;
  const double writing = std::max(real(plan.working_cores()) * loads.c.shared,
                                  chip.has_streams() ? group * leaving : leaving);
  const double stall = unit.staging != nullptr && chip.has_streams() ? leaving : writing;
  const double summing = real(sizes.steps) * step + real(sizes.preamble) * moving;
  const double round = std::max(summing + (plan.c_buffers == 1 ? stall : 0), writing);
  const Index rounds = divide_up(sizes.row_blocks, plan.cores.rows) *
                       divide_up(sizes.column_blocks, plan.cores.columns);
  const double last = summing - step + kernel -
                      (moving > kernel ? real(plan.load_depth - 1) * (moving - kernel) : 0);
  double us = chip.launch_us + chip.microseconds(demand.first + real(rounds - 1) * round + last +
                                                 (stall == writing ? 0 : stall) + writing);
  if (plan.split_k > 1) {
    us += unit.adds_atomically ? unit.clear_us
                               : chip.launch_us + chip.microseconds(2 * real(rounds) * writing);
  }
  return us;
}

}  // namespace starling::npu
