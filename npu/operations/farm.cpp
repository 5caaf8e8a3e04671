#include "operations/farm.hpp"

#include <fmt/core.h>

#include <numeric>

namespace starling::npu {
namespace {

constexpr ArrayId job_inputs{0};
constexpr ArrayId outputs{1};
constexpr ArrayId commons{2};

/// How jobs are dealt: in each round, one to every core of every group. The last round is filled up
/// with blank jobs.
struct Deal {
  Deal(Index jobs, Index most_cores, Index largest_group)
      : rounds(divide_up(jobs, most_cores)),
        group_size(std::min(largest_group, divide_up(jobs, rounds))),
        groups(std::min(divide_up(jobs, rounds * group_size), most_cores / group_size)) {
    rounds = divide_up(jobs, cores());
  }

  Index cores() const { return groups * group_size; }

  Index rounds;
  Index group_size;
  Index groups;
};

/// A function of the farm that the kernels of a cached mapping share.
using SharedFarm = std::shared_ptr<const Farm>;

Kernel worker(const SharedFarm& farm, const Deal& deal, Index core) {
  const auto job_of = [=, steps = farm->steps](Index firing) {
    return firing / steps * deal.cores() + core;
  };
  return {.name = fmt::format("{} {}", farm->name, core),
          .body =
              [=](const Firing& firing) {
                const Index job = job_of(firing.index);
                if (job >= farm->jobs) return;
                const auto common =
                    firing.inputs.size() > 1 ? firing.inputs[1] : std::span<const std::byte>();
                farm->body(
                    {job, firing.index % farm->steps, firing.inputs[0], common, firing.outputs[0]});
              },
          .cycles_of =
              [=](Index firing) {
                const Index job = job_of(firing);
                return job < farm->jobs ? farm->cycles(job, firing % farm->steps) : 0;
              }};
}

class Builder {
 public:
  Builder(const Chip& chip, const VectorUnit& unit, SharedFarm farm, Deal deal)
      : chip_(chip),
        unit_(unit),
        farm_(std::move(farm)),
        deal_(deal),
        tiles_(chip.tiles(Role::compute, unit.kind->name)) {
    const Index common = farm_->steps > 1 ? 2 * farm_->common_bytes : farm_->common_bytes;
    depth_ = 2 * (farm_->input_bytes + farm_->output_bytes) + common <= unit.room ? 2 : 1;
    graph_.name = farm_->name;
    graph_.add(Array{"inputs", deal.rounds * deal.cores() * farm_->input_bytes});
    graph_.add(Array{"outputs", deal.rounds * deal.cores() * farm_->output_bytes});
    if (farm_->common_bytes > 0) graph_.add(Array{"common", farm_->steps * farm_->common_bytes});
  }

  Graph build() && {
    std::optional<Port> common;
    for (Index group = 0; group < deal_.groups; ++group) {
      // Without a stream network there is no broadcast, and each core reads for itself.
      if (farm_->common_bytes > 0 && (group == 0 || !chip_.has_streams())) {
        common = read_common(group);
      }
      add_group(group, common);
    }
    return std::move(graph_);
  }

 private:
  /// A single common block is sent once, and stays.
  Port read_common(Index group) {
    const bool stays = farm_->steps == 1;
    const std::string name = chip_.has_streams() ? "common" : fmt::format("common {}", group);
    const FifoId fifo = graph_.add(Fifo{name, farm_->common_bytes, stays ? 1 : 2});
    graph_.read(
        {.name = "read " + name,
         .array = commons,
         .fifo = fifo,
         .patterns = {{0, farm_->steps * farm_->common_bytes, {{stays ? 1 : deal_.rounds}}}},
         .refilled = true});
    return {fifo, stays ? deal_.rounds : 1};
  }

  Transfer transfer(ArrayId array, std::string_view what, Index group, Index bytes) {
    const std::string name = fmt::format("{} {}", what, group);
    const Transport transport = deal_.group_size > 1 ? Transport::packets : Transport::any;
    const Index run = deal_.group_size * bytes;
    return {.name = (array == job_inputs ? "read " : "write ") + name,
            .array = array,
            .fifo = graph_.add(Fifo{name, bytes, depth_, transport}),
            .patterns = {{group * run, run, {{deal_.rounds, deal_.cores() * bytes}}}},
            .refilled = true};
  }

  void add_group(Index group, const std::optional<Port>& common) {
    graph_.read(transfer(job_inputs, "in", group, farm_->input_bytes));
    graph_.write(transfer(outputs, "out", group, farm_->output_bytes));
    for (Index member = 0; member < deal_.group_size; ++member) {
      const Index core = group * deal_.group_size + member;
      Kernel kernel = worker(farm_, deal_, core);
      kernel.inputs = {{graph_.reads.back().fifo, farm_->steps}};
      if (common) kernel.inputs.push_back(*common);
      kernel.outputs = {{graph_.writes.back().fifo, farm_->steps}};
      kernel.kind = unit_.kind->name;
      kernel.tile = tiles_.at(narrow<std::size_t>(core));
      graph_.add(std::move(kernel));
    }
  }

  const Chip& chip_;
  const VectorUnit& unit_;
  SharedFarm farm_;
  Deal deal_;
  std::vector<Tile> tiles_;
  int depth_ = 2;
  Graph graph_;
};

/// On as many cores as the device has ports and links for.
Mapping map_farm(const Chip& chip, const Farm& farm) {
  const VectorUnit unit = VectorUnit::find(chip).value();
  const auto shared = std::make_shared<const Farm>(farm);
  const Index group = chip.has_streams() ? std::clamp(chip.streams.packet_ids, 1, 4) : 1;
  for (Index cores = unit.cores;;) {
    const Deal deal(farm.jobs, cores, group);
    try {
      return map(Builder(chip, unit, shared, deal).build(), chip);
    } catch (const DoesNotFit&) {
      if (deal.cores() == 1) throw;
      cores = deal.cores() * 2 / 3;
    }
  }
}

}  // namespace

Index block_bytes(const Chip& chip, Index bytes) {
  return round_up(bytes, std::lcm<Index>(chip.word_bytes, 8));
}

void run_farm(TileArray& array, const Farm& farm, std::span<const std::byte> common,
              const std::function<void(Index job, std::span<std::byte>)>& pack,
              const std::function<void(Index job, std::span<const std::byte>)>& unpack) {
  const std::string key =
      fmt::format("{} {} {} {} {} {} {}", farm.name, farm.variant, farm.jobs, farm.input_bytes,
                  farm.output_bytes, farm.common_bytes, farm.steps);
  const auto mapping = array.mapped(key, [&] { return map_farm(array.chip(), farm); });
  Launch launch = array.launch();
  if (launch.timing_only) return array.run(mapping, launch);

  const auto blocks = [&](ArrayId id, Index bytes) {
    return Grid<std::byte>(mapping->graph.arrays[static_cast<int>(id)].bytes / bytes, bytes);
  };
  Grid<std::byte> in = blocks(job_inputs, farm.input_bytes);
  Grid<std::byte> out = blocks(outputs, farm.output_bytes);
  for (Index job = 0; job < in.rows(); ++job) {
    std::ranges::fill(in.view().row(job), std::byte{0});
    if (job < farm.jobs) pack(job, in.view().row(job));
  }
  launch.inputs[job_inputs] = in.values();
  launch.outputs[outputs] = out.values();
  if (farm.common_bytes > 0) launch.inputs[commons] = common;
  array.run(mapping, launch);
  for (Index job = 0; job < farm.jobs; ++job) unpack(job, out.view().row(job));
}

}  // namespace starling::npu
