#include "survey.hpp"

#include <fmt/core.h>

#include <numeric>

#include <starling/memory.hpp>
#include <starling/nn/program.hpp>
#include <starling/timeline.hpp>

#include "team.hpp"

namespace starling::language {
namespace {

/// The default context lies between these, unless the model or the prompt asks for another.
constexpr Range usual_context{256, 8192};
/// A small node gives up weights to make room for this context, if the others can take them.
constexpr Index useful_context = 4096;
/// Ranks whose speeds differ by less than this count as equal, since the measure is a short one.
constexpr double least_difference = 1.3;
/// A layer's four gathers for one token take less than this between ranks that share memory.
constexpr double slow_gathers = 100e-6;

double shortest_seconds(int trials, const std::function<void()>& trial) {
  double shortest = HUGE_VAL;
  for (int done = 0; done < trials; ++done) {
    const double began = seconds_now();
    trial();
    shortest = std::min(shortest, seconds_now() - began);
  }
  return std::max(shortest, 1e-9);
}

/// On a matrix like the model's own, which is larger than a board's caches if the model is.
double measure_speed(Job& job, const Architecture& model) {
  const Architecture::Stored& like = model.layers[0].matrices[ups];
  const Index rows = std::min(like.rows * 3 * std::ssize(model.layers),
                              divide_up(Index{8} << 20, like.row_bytes()));
  nn::Weights matrix{like.coding, rows, like.columns};
  Grid<std::byte> zeros(1, matrix.bytes(), {});
  matrix.data = zeros.values().data();
  nn::Graph graph;
  const nn::Value x = graph.add_input(nn::Tensor::zeros(nn::Type::float32, {1, like.columns}));
  graph.outputs = {graph.add(nn::project(x, {matrix}))};
  nn::Program program(graph, job.device);
  job.world.barrier();
  return static_cast<double>(matrix.bytes()) / shortest_seconds(12, [&] { program.run(); });
}

/// What is left after the program itself and the activations of a batch.
Index memory_for_model(const Architecture& model, Index available) {
  const Architecture::Outline& it = model.outline;
  return available - available / 32 - (Index{40} << 20) - 1536 * (it.width + it.hidden) -
         128 * it.vocabulary - 4 * std::ssize(model.numbers);
}

std::vector<Means> survey_ranks(Job& job, const Architecture& model, bool even_shares) {
  const Index memory = memory_for_model(model, available_memory(job.world.ranks_on_host()));
  const double speed = job.world.size() > 1 ? measure_speed(job, model) : 1;
  std::vector<Means> ranks = job.world.all_gather(std::array{Means{speed, memory}});
  std::vector<int> order(ranks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](int rank) { return ranks[rank].speed; });
  for (double leader = ranks[order[0]].speed; const int rank : order) {
    if (!even_shares && ranks[rank].speed * least_difference < leader) leader = ranks[rank].speed;
    ranks[rank].speed = leader;
  }
  return ranks;
}

/// The slowest team's time for the four gathers of a layer.
double measure_gathers(const World& world, const Architecture& model, const Plan& plan) {
  const Stage& stage = plan.stage_of(world.rank());
  ColumnTeam team(world, stage.ranks);
  const Partition heads = stage.heads.scaled(model.outline.head_size);
  Grid<float> rows(2, std::max({heads.total(), stage.width.total(), stage.hidden.total()}), 0);
  return world.max(shortest_seconds(6, [&] {
    for (const Partition* columns : {&heads, &stage.width, &stage.hidden, &stage.width}) {
      team.gather(*columns, rows.view().part({0, 1}, (*columns)[team.member()]),
                  rows.view().part({1, 2}, {0, columns->total()}));
    }
  }));
}

/// The context that the model must have room for, and the one that it may have.
Range context_bounds(const Job& job, const Architecture& model, const ModelOptions& options) {
  const Index trained = model.outline.trained_context;
  if (options.least_context > options.context.value_or(trained)) {
    throw InputError(fmt::format(
        "the prompt and the --tokens after it need a context of {} tokens, but {} {}; shorten "
        "them, or {}",
        options.least_context, options.context ? "--context is" : "the model was trained on",
        options.context.value_or(trained),
        options.context ? "raise --context" : "go beyond that with --context"));
  }
  if (options.context) {
    if (*options.context > trained) {
      job.warn(fmt::format("the model was trained on {} tokens, and writes badly beyond", trained));
    }
    return {*options.context, *options.context};
  }
  const Index most = std::min(trained, options.most_context.value_or(usual_context.end));
  return {std::max(options.least_context, std::min(most, usual_context.begin)), most};
}

[[noreturn]] void refuse_size(const Job& job, const Architecture& model,
                              const ModelOptions& options, std::span<const Means> ranks,
                              Index context) {
  const Plan alone = Plan::in_proportion(model, 1, std::array{1.0});
  const Index needed = alone.bytes(model, 0, context);
  Index room = 0;
  for (const Means& rank : ranks) room += std::max<Index>(rank.memory, 0);
  const Index board = job.world.max(memory_for_model(model, available_memory()));
  const std::optional<int> boards = ranks_needed(model, board, context);
  std::string remedy = "use a smaller model, or one with fewer bits a weight";
  if (needed - alone.weight_bytes(model, 0) > needed / 10) {
    remedy = "shorten the context with --context, or " + remedy;
  }
  if (options.split != "auto") remedy = "leave --split out, or " + remedy;
  throw InputError(fmt::format(
      "the model does not fit: with a context of {} tokens it needs {}, and {} room for {}. It "
      "would take {} like the roomiest here, with one rank on each; or {}",
      context, size_text(static_cast<double>(needed)),
      ranks.size() == 1 ? "this node has" : fmt::format("the {} ranks have", ranks.size()),
      size_text(static_cast<double>(room)),
      boards == 1 ? "1 board" : (boards ? std::to_string(*boards) : "over 1000") + " boards",
      remedy));
}

/// The quickest of the plans that have room for `context.begin` tokens.
std::optional<Arrangement> quickest(const World& world, const Architecture& model,
                                    const std::string& split, std::span<const Means> ranks,
                                    Range context) {
  const auto layers = static_cast<int>(model.layers.size());
  std::optional<Arrangement> best;
  double best_seconds = HUGE_VAL;
  for (const int stages : stage_counts(world.size(), layers, split)) {
    const std::optional<Plan> plan = fitting_plan(model, stages, ranks, context.begin);
    if (!plan) continue;
    const double gathers = stages < world.size() ? measure_gathers(world, model, *plan) : 0;
    const double seconds = computing_seconds(model, *plan, ranks) + layers * gathers;
    if (seconds >= best_seconds) continue;
    best_seconds = seconds;
    best = {*plan, longest_context(model, *plan, ranks, context.begin, context.end),
            gathers > slow_gathers};
  }
  return best;
}

}  // namespace

Arrangement arrange(Job& job, const Architecture& model, const ModelOptions& options) {
  // Only rank 0 has seen the prompt.
  Range context = job.world.is_root() ? context_bounds(job, model, options) : Range{};
  job.world.broadcast(context);
  const std::vector<Means> ranks = survey_ranks(job, model, options.even_shares);
  for (Index wanted = std::min(useful_context, context.end);; wanted /= 2) {
    const Range bounds{std::max(wanted, context.begin), context.end};
    if (const auto best = quickest(job.world, model, options.split, ranks, bounds)) return *best;
    if (wanted <= context.begin) refuse_size(job, model, options, ranks, context.begin);
  }
}

}  // namespace starling::language
