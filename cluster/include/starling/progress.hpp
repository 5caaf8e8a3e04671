#pragma once

#include <functional>
#include <string>

#include <starling/world.hpp>

namespace starling {

/// How far a stage of long work has come. Rank 0's figures are the ones shown. Every rank should
/// report, from one thread at a time, because that is also when it hears of another's failure.
class Progress {
 public:
  struct State {
    std::string stage;
    std::string detail;
    double fraction = 0;
    double seconds_spent = 0;
    double seconds_left = 0;
  };
  using Display = std::function<void(const State&)>;

  Progress(World world, Display display);

  /// Begins a stage of `total` steps, of which an earlier run has already `done` some.
  void start(std::string stage, Index total, Index done = 0);
  /// Cheap enough for every step of a loop.
  void advance(Index steps = 1);
  /// Text beside the bar, such as the current loss.
  void describe(std::string detail) { state_.detail = std::move(detail); }

 private:
  World world_;
  Display display_;
  State state_;
  Range steps_;  // those left to this run
  Index done_ = 0;
  double started_ = 0;
  double last_shown_ = 0;
};

}  // namespace starling
