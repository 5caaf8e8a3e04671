#include "gemm/plan.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "operations/rates.hpp"

namespace starling::npu {
namespace {

constexpr Index longest_block_side = 1024;
constexpr Index deepest_load = 8;

/// Whether the cores hold a plan's buffers, and its staging memories their share of the loads.
class Room {
 public:
  explicit Room(const MatrixUnit& unit) : unit_(unit), kind_(*unit.kind) {}

  bool in_cores(const GemmPlan& plan) const {
    const Geometry sizes(unit_, plan);
    const std::array needs{plan.operand_buffers * sizes.a_bytes,
                           plan.operand_buffers * sizes.b_bytes, plan.c_buffers * sizes.c_bytes};
    const Index largest = std::max({sizes.a_bytes, sizes.b_bytes, sizes.c_bytes});
    if (kind_.descriptor_bytes > 0 && largest > kind_.descriptor_bytes) return false;
    return std::ranges::all_of(kind_.memories, [&](const Memory& memory) {
      Index used = 0;
      for (std::size_t port = 0; port < needs.size(); ++port) {
        if (&kind_.memories[kind_.memory_of(port, port == 2)] == &memory) used += needs.at(port);
      }
      if (&memory == &kind_.memories.front()) {
        used += unit_.stack_bytes + (unit_.chip->has_streams() ? 0 : loads(plan, sizes));
      }
      return used <= memory.bytes;
    });
  }

  bool in_memory_tiles(const GemmPlan& plan) const {
    if (!unit_.chip->has_streams() || unit_.staging == nullptr) return true;
    const Geometry sizes(unit_, plan);
    const Index joined = 2 * std::min(plan.cores.rows, cores_in_a_group) * sizes.c_bytes;
    return loads(plan, sizes) + joined <= unit_.staging->bytes;
  }

 private:
  static Index loads(const GemmPlan& plan, const Geometry& sizes) {
    return (plan.double_loads ? 2 : 1) *
           (plan.load_depth * sizes.a_bytes + plan.b_load_depth * sizes.b_bytes);
  }

  const MatrixUnit& unit_;
  const TileKind& kind_;
};

/// Multiples of `grain` worth trying for a block's side.
std::vector<Index> sides_for(Index extent, Index grain, bool between_powers) {
  const Index whole = std::min(round_up(extent, grain), round_up(longest_block_side, grain));
  std::vector<Index> sides{whole};
  for (Index side = grain; side < whole; side *= 2) {
    // The shortest side that makes as few blocks wastes the least on padding.
    for (const Index most : {side, between_powers ? 3 * side : side}) {
      if (most < whole)
        sides.push_back(round_up(divide_up(extent, divide_up(extent, most)), grain));
    }
  }
  std::ranges::sort(sides);
  sides.erase(std::unique(sides.begin(), sides.end()), sides.end());
  return sides;
}

/// The counts of cores, up to `most`, that take fewer rounds over `blocks` than one core less.
std::vector<Index> useful_counts(Index blocks, Index most) {
  std::vector<Index> counts;
  for (Index count = std::min(blocks, most); count > 0; count = counts.back() * 7 / 8) {
    counts.push_back(divide_up(blocks, divide_up(blocks, count)));
  }
  return counts;
}

std::vector<Index> given_or(std::optional<Index> given, std::vector<Index> otherwise) {
  return given ? std::vector{*given} : std::move(otherwise);
}

class Planner {
 public:
  Planner(const MatrixUnit& unit, const Product& product, const GemmChoices& choices)
      : unit_(unit),
        chip_(*unit.chip),
        product_(product),
        choices_(choices),
        room_(unit),
        cores_(std::ssize(unit.tiles)),
        grain_(std::lcm(chip_.word_bytes, bytes_of(product.type)) / bytes_of(product.type)) {
    for (const Gateway& gateway : chip_.gateways) {
      readers_ += gateway.reads * std::ssize(gateway.columns);
    }
  }

  std::vector<GemmPlan> run() {
    check_choices();
    const std::vector<Shape> blocks = this->blocks();
    for (const Shape block : blocks) {
      if (!room_.in_cores(smallest_with(block)) || idles_cores(block, blocks.front())) continue;
      for (const Index parts : splits(block)) {
        for (const Cores cores : grids(block, parts)) weigh({product_, cores, block, parts});
      }
    }
    if (best_.empty()) return {smallest_with(blocks.front())};
    std::vector<GemmPlan> plans;
    for (const auto& [cost, plan] : best_) plans.push_back(plan);
    return plans;
  }

 private:
  void check_choices() const {
    const Index parts = choices_.split_k.value_or(1);
    if (parts > 1 && product_.bias) {
      throw InputError(
          "split-K takes no bias, which every part would add; drop --bias or --split-k");
    }
    if (parts > 1 && product_.rectify) {
      throw InputError(
          "split-K writes to global memory only, so no core holds the whole sum for a further "
          "kernel; drop --relu or --split-k");
    }
    if (parts > product_.shape.k) {
      throw InputError(fmt::format("--split-k: K is {}, and cannot be cut into {} parts",
                                   product_.shape.k, parts));
    }
    const Cores grid = choices_.cores.value_or(Cores{});
    if (grid.rows * grid.columns * parts > cores_) {
      throw InputError(fmt::format(
          "{}x{} cores{} make {}, but {} has {} {} tiles; ask for fewer with --cores or --split-k",
          grid.rows, grid.columns,
          parts > 1 ? fmt::format(" for each of {} parts of K", parts) : "",
          grid.rows * grid.columns * parts, chip_.name, cores_, unit_.kind->name));
    }
    if (choices_.block && (choices_.block->k % grain_ != 0 || choices_.block->n % grain_ != 0)) {
      throw InputError(fmt::format(
          "--block: {} moves words of {} bytes, so a block's K and N must be multiples of {}",
          chip_.name, chip_.word_bytes, grain_));
    }
    if (parts > 1 && !unit_.adds_atomically && !can_add_parts()) {
      throw InputError(fmt::format("--split-k: {} has no way to add the parts", chip_.name));
    }
  }

  bool can_add_parts() const {
    const std::optional<VectorUnit> vector = VectorUnit::find(chip_);
    return vector && (is_whole(product_.type) || vector->float_rate > 0);
  }

  /// The smallest comes first.
  std::vector<Shape> blocks() const {
    if (choices_.block) return {*choices_.block};
    const auto grain = [&](Index instruction) {
      return std::lcm(grain_, instruction * divide_up(4, instruction));
    };
    const auto [m, k, n] = product_.shape;
    const Index part = divide_up(k, choices_.split_k.value_or(1));
    std::vector<Shape> blocks;
    for (const Index rows : sides_for(m, grain(unit_.arithmetic.m), true)) {
      for (const Index depth : sides_for(part, grain(unit_.arithmetic.k), false)) {
        for (const Index columns : sides_for(n, grain(unit_.arithmetic.n), true)) {
          blocks.push_back({rows, depth, columns});
        }
      }
    }
    return blocks;
  }

  /// `--cores` fixes how many cores work, so K is then split only on request.
  std::vector<Index> splits(Shape block) const {
    if (choices_.split_k) return {*choices_.split_k};
    if (choices_.cores || product_.bias || product_.rectify) return {1};
    if (!unit_.adds_atomically && !can_add_parts()) return {1};
    const Index blocks =
        divide_up(product_.shape.m, block.m) * divide_up(product_.shape.n, block.n);
    const Index most = std::min(cores_, blocks >= 4 * cores_ ? 1 : 2 * divide_up(cores_, blocks));
    return useful_counts(divide_up(product_.shape.k, block.k), most);
  }

  /// Cores that would have no block of C are left out.
  Cores trimmed(Cores grid, Shape block) const {
    return {std::min(grid.rows, divide_up(product_.shape.m, block.m)),
            std::min(grid.columns, divide_up(product_.shape.n, block.n))};
  }

  /// Whether the block would leave out cores that the user asked for and a smaller one could use.
  bool idles_cores(Shape block, Shape smallest) const {
    if (!choices_.cores) return false;
    const Cores busy = trimmed(*choices_.cores, block);
    const Cores most = trimmed(*choices_.cores, smallest);
    return busy.rows < most.rows || busy.columns < most.columns;
  }

  std::vector<Cores> grids(Shape block, Index parts) const {
    if (choices_.cores) return {trimmed(*choices_.cores, block)};
    const Cores all = trimmed({cores_, cores_}, block);
    std::vector<Cores> grids;
    for (const Index rows : useful_counts(all.rows, cores_ / parts)) {
      Index most = cores_ / parts / rows;
      if (chip_.has_streams()) {
        // Only grids that lie in the array as they are leave room for their streams.
        const Index across = parts * rows;
        most = std::min(std::max<Index>(across <= unit_.tile_rows ? chip_.columns : 0,
                                        across <= chip_.columns ? unit_.tile_rows : 0),
                        readers_ / parts - rows);
      }
      for (const Index columns : useful_counts(all.columns, most)) {
        if (4 * columns >= std::min(all.columns, most) || columns == 1)
          grids.push_back({rows, columns});
      }
    }
    if (grids.empty()) grids.push_back({1, 1});
    return grids;
  }

  void set_load_depth(GemmPlan& plan, Index asked) const {
    const Index steps = divide_up(product_.shape.k, plan.block.k * plan.split_k);
    const Index depth = divide_up(steps, divide_up(steps, asked));
    plan.double_loads = chip_.has_streams() || asked > 1;
    if (unit_.staging == nullptr) {
      // The loads then wait in the cores, where each buffer takes a descriptor.
      const Index spare = unit_.kind->descriptors - plan.c_buffers;
      const Index most = unit_.kind->descriptors > 0 ? std::max<Index>(spare / 4, 1) : depth;
      plan.operand_buffers = narrow<int>(2 * std::min(depth, most));
    } else {
      plan.load_depth = plan.b_load_depth = depth;
    }
    while (plan.b_load_depth > 1 && !fits(plan)) {
      do --plan.b_load_depth;
      while (depth % plan.b_load_depth != 0);
    }
  }

  bool fits(const GemmPlan& plan) const {
    return room_.in_cores(plan) && room_.in_memory_tiles(plan);
  }

  GemmPlan smallest_with(Shape block) const {
    GemmPlan plan{product_, trimmed(choices_.cores.value_or(Cores{}), block), block,
                  choices_.split_k.value_or(1)};
    plan.c_buffers = choices_.c_buffers.value_or(1);
    set_load_depth(plan, choices_.load_depth.value_or(1));
    return plan;
  }

  /// A user who gives the block on a stream network gets the plain design, which loads one block
  /// at a time.
  std::vector<Index> load_depths() const {
    if (unit_.staging == nullptr || (chip_.has_streams() && choices_.block)) return {1};
    return {1, 2, 4, deepest_load};
  }

  void weigh(const GemmPlan& outline) {
    for (const Index buffers : given_or(choices_.c_buffers, {2, 1})) {
      for (const Index depth : given_or(choices_.load_depth, load_depths())) {
        GemmPlan plan = outline;
        plan.c_buffers = buffers;
        set_load_depth(plan, depth);
        if (fits(plan)) keep(plan);
      }
    }
  }

  void keep(const GemmPlan& plan) {
    // Of plans that are about as quick, that with fewer cores and kernel calls is the quicker to
    // simulate. Ten million calls take seconds, and are worth 1.5% of the modelled time.
    const double firings = Geometry(unit_, plan).firings();
    const double effort = 1e-4 * static_cast<double>(plan.working_cores()) +
                          0.002 * std::log2(firings) + 1.5e-9 * firings;
    const double cost = estimate_us(unit_, plan) * (1 + effort);
    // One plan for each count of cores, so that those after a refused one are worth trying.
    const auto rival = std::ranges::find(
        best_, plan.working_cores(), [](const auto& kept) { return kept.second.working_cores(); });
    if (rival != best_.end()) {
      if (rival->first <= cost) return;
      best_.erase(rival);
    }
    best_.emplace(cost, plan);
  }

  const MatrixUnit& unit_;
  const Chip& chip_;
  const Product& product_;
  const GemmChoices& choices_;
  Room room_;
  Index cores_;
  Index grain_;  // elements in a mover's word
  Index readers_ = 0;
  std::multimap<double, GemmPlan> best_;
};

}  // namespace

std::vector<GemmPlan> plans_for(const MatrixUnit& unit, const Product& product,
                                const GemmChoices& choices) {
  return Planner(unit, product, choices).run();
}

}  // namespace starling::npu
