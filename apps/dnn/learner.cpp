#include "dnn/learner.hpp"

#include <cmath>

#include <starling/keep_spread.hpp>
#include <starling/nn/operator.hpp>

namespace starling::dnn {
namespace {

constexpr Index even_portion = 1000;

/// A state without names, which is version 1, has its length before each row.
void keep_rows(Archive& archive, const char* name, const Spread<float>& spread,
               const Weights& weights) {
  const Block whole = Block::of(weights.rows(), weights.columns);
  if (archive.has_names()) return keep_spread(archive, name, spread, whole);
  for (Index row = 0, length = 0; row < weights.rows(); ++row) {
    archive.keep_on_root("length", length);
    keep_spread(archive, name, spread, {{row, row + 1}, whole.columns});
  }
}

std::function<Block(int)> rows_by(const Partition& owners, const Weights& weights) {
  return [owners, stride = weights.storage.shape[1]](int rank) {
    return Block{owners[rank], {0, stride}};
  };
}

}  // namespace

Parameters Weights::share_of(int rank) {
  const auto used = [&](Grid<float>& grid) {
    return grid.view().part({0, grid.rows()}, {0, columns});
  };
  return {values().part(owners[rank]), used(moments[0]), used(moments[1])};
}

Learner::Learner(const World& world, nn::Graph network)
    : world_(world),
      network_(std::move(network)),
      portions_(even_portion * world.size(), world.size()) {
  using enum Weights::Role;
  for (nn::Node& node : network_.nodes) {
    const bool is_norm = node.op == "BatchNormalization";
    const auto is_constant = [&](nn::Value value) {
      return value == nn::left_out || network_.is_constant(value);
    };
    if ((!is_norm && node.op != "Conv" && node.op != "Gemm") ||
        !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant))
      continue;
    const nn::Shape shape = network_.values[node.inputs[1]].shape;
    if (node.op == "Gemm") {
      if (node.input(2) == nn::left_out ||
          network_.values[node.inputs[2]].shape != nn::Shape{shape[0]})
        continue;
      // Rows start on a cache line.
      Weights& dense = add(layer, shape[0], shape[1] + 1, round_up(shape[1] + 1, 16));
      adopt(node.inputs[1], dense, dense.storage.part(1, {0, shape[1]}));
      adopt(node.inputs[2], dense,
            dense.storage.part(1, {shape[1], shape[1] + 1}).split_into({shape[0]}));
      continue;
    }
    for (std::size_t place = 1; place < node.inputs.size() && node.inputs[place] != nn::left_out;
         ++place) {
      const nn::Tensor old = network_.values[node.inputs[place]];
      Weights& weights = add(old.rank() > 1 ? layer
                             : place > 2    ? figures
                                            : offsets,
                             old.count() / shape[0], shape[0], shape[0]);
      nn::Tensor view = nn::Tensor::described(
          old.type, old.shape, old.rank() > 1 ? nn::taps_first(old.rank()) : nn::Order());
      view.data = weights.storage.data;
      view.memory = weights.storage.memory;
      adopt(node.inputs[place], weights, view);
    }
  }
  network_.prune();
}

Weights& Learner::add(Weights::Role role, Index rows, Index columns, Index stride) {
  Weights& weights = all_.emplace_back(Weights{
      role, nn::Tensor::zeros(nn::Type::float32, {rows, stride}), columns, shares_of(rows)});
  for (Grid<float>& moments : weights.moments)
    moments = Grid<float>(weights.owners[world_.rank()].size(), stride, 0);
  return weights;
}

// Each use gets a value of its own, as exporters share constants that happen to be equal.
void Learner::adopt(nn::Value& value, Weights& weights, nn::Tensor place) {
  nn::copy(network_.values[value], place);
  value = network_.add_value(std::move(place), std::exchange(network_.names[value], ""));
  places_[value] = &weights;
}

void Learner::balance(std::span<const double> speeds) {
  const auto portions = better_shares(portions_, speeds);
  if (!portions) return;
  synchronize();
  portions_ = *portions;
  for (Weights& weights : all_) {
    const Partition before = std::exchange(weights.owners, shares_of(weights.rows()));
    for (Grid<float>& moments : weights.moments) {
      redistribute(world_, moments, rows_by(before, weights), rows_by(weights.owners, weights));
    }
  }
}

void Learner::publish(const Weights& weights) const {
  world_.all_gather_in_place(weights.storage.values(),
                             weights.owners.scaled(weights.storage.shape[1]));
}

void Learner::synchronize() const {
  for (const Weights& weights : all_) publish(weights);
}

bool Learner::is_finite() const {
  return std::ranges::all_of(all_, [](const Weights& weights) {
    return std::ranges::all_of(weights.storage.values(), [](float x) { return std::isfinite(x); });
  });
}

void Learner::keep_in(Archive& archive) {
  if (archive.is_saving()) synchronize();
  for (const Weights& weights : all_) {
    keep_rows(archive, "weights",
              Spread<float>::on_root(Block::of(weights.rows(), weights.columns), weights.values()),
              weights);
    if (archive.is_loading()) world_.broadcast(weights.storage.values());
  }
  for (const std::size_t kind : {0, 1}) {
    for (Weights& weights : all_) {
      const auto rows = rows_by(weights.owners, weights);
      if (weights.role == Weights::Role::figures) continue;
      keep_rows(archive, "moments",
                Spread<float>::of(rows, weights.moments.at(kind).view(), rows(world_.rank())),
                weights);
    }
  }
}

}  // namespace starling::dnn
