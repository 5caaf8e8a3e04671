#pragma once

#include <span>

#include <starling/view.hpp>

namespace starling::dnn {

/// What a cluster can do. The figures are nominal rather than timed, so that the same command on
/// the same cluster always takes the same scheme and gives the same weights.
struct Cluster {
  int ranks = 1;
  double flops = 0;  ///< Of one rank, a second.
  double bytes_per_second = 0;
  double latency = 0;  ///< In seconds.
  /// Whether a message can travel while its rank computes. In shared memory it cannot, because the
  /// rank's own cores do the copying.
  bool overlaps = false;

  /// `megabits` a second between the ranks, or 0 for shared memory.
  static Cluster nominal(int ranks, int threads, double megabits);
};

/// The modelled seconds of one step.
struct StepCosts {
  double model_parallel = 0;
  double data_parallel = 0;
};

/// `widths` are the inputs, and then the neurons of each layer.
StepCosts step_costs(std::span<const Index> widths, Index batch, const Cluster& cluster);

/// Whether data-parallel training sends a layer's gradient as its two factors, which are smaller.
bool sends_factors(Index inputs, Index neurons, Index batch, int ranks);

}  // namespace starling::dnn
