#pragma once

#include <starling/app.hpp>
#include <starling/nn/gradient.hpp>
#include <starling/nn/program.hpp>

#include "dnn/feed.hpp"
#include "dnn/learner.hpp"

namespace starling::dnn {

/// In `data`, a rank takes its share of a batch through the whole network. In `model`, which is the
/// scheme of PHINEAS, every rank has the whole batch, computes its part of each layer and gathers
/// the rest. Both give the same bits on any ranks, as no sum is cut where the shares are.
enum class Parallel : std::int32_t { model, data };

/// The steps of training, shared among the ranks. All calls are collective.
class Scheme {
 public:
  Scheme(const Job& job, Parallel parallel, Learner& learner, const Feed& feed, Index batch);

  /// Runs the network on a batch, and returns the same score on every rank.
  Score forward(Picks batch, const Variation& variation);
  /// Takes a step of the optimiser against the mean loss of that batch.
  void backward(const StepRule& rule);

 private:
  void plan(Index samples);
  Range samples_of(int rank) const;
  Partition sample_shares() const;
  Range held_by(int rank) const { return splits_layers_ ? Range{0, total_} : samples_of(rank); }
  nn::Value add_gathering(nn::Graph& graph, nn::Value groups) const;
  void split_layer(const nn::Graph& graph, nn::Node& node);
  void add_update(nn::Graph& graph, const nn::Gradient& gradient);
  void update_dense(Weights& weights, const nn::Call& call, bool is_first);
  void update_by_terms(Weights& weights, const nn::Tensor& terms, bool is_whole);

  const World& world_;
  Device& device_;
  Learner& learner_;
  const Feed& feed_;
  bool splits_layers_;
  Index group_;  // the samples of one term of a sum over the batch

  // For batches of one size, and one way of sharing them.
  Index total_ = 0;
  Partition groups_{0, 1};
  std::optional<nn::Program> program_;
  nn::Value error_ = nn::left_out;
  nn::Value seed_ = nn::left_out;

  // Of the step under way.
  Picks batch_;
  Variation variation_;
  StepRule rule_;
  std::array<Grid<float>, 2> received_;
};

}  // namespace starling::dnn
