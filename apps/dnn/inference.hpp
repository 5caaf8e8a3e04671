#pragma once

#include <starling/app.hpp>

#include "dnn/feed.hpp"

namespace starling::dnn {

/// What a network made of one sample.
struct Verdict {
  std::int32_t label;
  /// The cross-entropy with the true label or, if there is none, with `label`.
  float loss;
};

/// The summed loss and the right answers of some samples.
struct Score {
  double samples = 0;
  double loss = 0;
  double right = 0;

  static Score of(std::span<const Verdict> verdicts, std::span<const std::int32_t> labels);
  void add(const Score& more);
  double mean_loss() const { return loss / samples; }
  double accuracy() const { return right / samples; }
};

/// The activations of a batch: its inputs, and then the outputs of each layer.
class Activations {
 public:
  /// Makes room for a batch. The values are undefined.
  void reshape(const Network& network, Index samples);
  Grid<float>& operator[](std::size_t place) { return grids_[place]; }
  Grid<float>& logits() { return grids_.back(); }

  /// Computes some neurons of a layer for some of the samples.
  void forward(Device& device, const Network& network, std::size_t layer, Range neurons,
               Range samples);

 private:
  std::vector<Grid<float>> grids_;
};

inline View<float> columns_of(Grid<float>& grid, Range columns) {
  return grid.view().part({0, grid.rows()}, columns);
}

/// Picks the likeliest class of each column of `logits`, and writes the derivatives of `scale`
/// times the loss to `errors`.
std::vector<Verdict> judge(Device& device, View<const float> logits,
                           std::span<const std::int32_t> labels, View<float> errors, float scale);

/// Runs the network on this rank. A verdict does not depend on which samples go with it. `done` is
/// told of each block of samples.
std::vector<Verdict> classify(Device& device, const Network& network, const Feed& feed, Picks picks,
                              const std::function<void(Index samples)>& done);

}  // namespace starling::dnn
