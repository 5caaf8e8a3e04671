#pragma once

#include "cluster/checkpoint.hpp"
#include "dnn/batches.hpp"
#include "dnn/cost_model.hpp"
#include "dnn/recipe.hpp"
#include "dnn/scheme.hpp"

namespace starling::dnn {

enum class Parallel : std::int32_t { model, data };

/// One run of training, from the initial weights or a checkpoint. All calls are collective.
class Training {
 public:
  struct Epoch {
    Score training;  ///< Of its batches, each as it was before its step.
    Score test;
  };

  /// Without `parallel`, the scheme is the checkpoint's or else the cheaper one on `cluster`.
  Training(Job& job, const Dataset& data, const Split& split, const Recipe& recipe,
           const CheckpointSettings& settings, std::optional<Parallel> parallel,
           const Cluster& cluster);

  /// Takes the remaining steps, and returns the network with the inputs' scaling folded in. Throws
  /// an InputError if the loss stops being a number. A slow rank gets less work, unless
  /// `even_shares`.
  Network run(bool even_shares);

  /// The verdicts on some samples of the data as it is, on every rank.
  std::vector<Verdict> verdicts_on(const Network& network, Picks picks) const {
    return verdicts_on(network, Feed(data_), picks);
  }

  const Feed& feed() const { return feed_; }
  const std::vector<Epoch>& history() const { return history_; }
  const Partition& portions() const { return portions_; }
  Parallel parallel() const { return place_.parallel; }
  /// The steps that a checkpoint held, if there was one.
  std::optional<Index> resumed_from() const { return resumed_from_; }
  /// The time spent on steps, without the tests between the epochs.
  double seconds() const { return place_.seconds; }

 private:
  /// How far training has come. A checkpoint holds this, the history and the scheme's state.
  struct Place {
    Index step = 0;
    Score this_epoch;
    double seconds = 0;
    double learning_rate = 0;
    Parallel parallel = Parallel::model;
    std::int32_t unused = 0;
  };

  std::vector<Verdict> verdicts_on(const Network& network, const Feed& feed, Picks picks) const;
  void resume_place(ByteReader& state, const std::string& path);
  void save();
  void finish_epoch();
  void show_progress();
  [[noreturn]] void refuse_divergence() const;

  Job& job_;
  const Dataset& data_;
  const Split& split_;
  const Recipe& recipe_;
  Feed feed_;
  Batches batches_;
  Network network_;
  Checkpoint checkpoint_;
  std::unique_ptr<Scheme> scheme_;
  Partition portions_;  // the scheme's, which they outlast
  Place place_;
  std::vector<Epoch> history_;
  std::optional<Index> resumed_from_;
  std::optional<Index> last_saved_;
};

}  // namespace starling::dnn
