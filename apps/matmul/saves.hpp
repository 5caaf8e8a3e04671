#pragma once

#include <cmath>

#include "cluster/checkpoint.hpp"
#include "matmul/multiply.hpp"
#include "matmul/settings.hpp"

namespace starling::matmul {

/// Which of the repeats is under way, and the times so far.
struct Timing {
  Index repeat = 0;
  double seconds = 0;  ///< Of this repeat.
  double fastest = HUGE_VAL;
};

/// The checkpoints of a product. The sums stream through rank 0, which holds one block at a time.
/// All calls are collective over `crew`, the working ranks.
template <class T>
class Saves {
 public:
  /// Sets `timing` and `position` to those of the checkpoint, if there is one.
  Saves(const Job& job, const World& crew, const Settings& settings, const Plan& plan,
        Timing& timing, Position& position);

  Checkpoint& checkpoint() { return checkpoint_; }
  bool resumes() const { return resumes_; }

  /// Puts back the next of the saved sums: that of the parts added if any were, and then those of
  /// the parts under way. `piece` is this rank's block of it, on `layer`.
  void restore(int layer, Piece<T>* piece);
  void save(const Timing& timing, const Position& position, Multiplication<T>& product);

 private:
  World crew_;
  const Plan& plan_;
  Checkpoint checkpoint_;
  std::optional<SavedState> saved_;  // on rank 0
  bool resumes_ = false;
};

}  // namespace starling::matmul
