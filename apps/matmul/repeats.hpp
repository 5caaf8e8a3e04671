#pragma once

#include "cluster/balancer.hpp"
#include "matmul/saves.hpp"

namespace starling::matmul {

/// Takes the working ranks through the repeats of a product. Between its steps it saves the sums,
/// and moves work away from slow ranks. All calls are collective among them.
template <class T>
class Repeats {
 public:
  /// Refuses a checkpoint that is not this product's. A rank may use `memory` bytes.
  Repeats(Job& job, const Settings& settings, Plan& plan, double memory, Shares<T>& shares);

  const World& crew() const { return crew_; }

  /// Returns the seconds that the fastest repeat took until its last rank was done.
  double run();
  /// For the work after the product: saves C if that is due.
  void pause();
  /// Once the outputs are complete.
  void finish() { saves_.checkpoint().remove(); }

 private:
  Index terms_done() const;
  void after_step(Balancer& balancer, Index all_terms, Index own_terms);
  void report_shares() const;

  Job& job_;
  const Settings& settings_;
  Plan& plan_;
  double memory_;
  World crew_;
  Seat seat_;
  Timing timing_;
  Position position_;
  Multiplication<T> product_;
  Saves<T> saves_;
  double started_ = 0;  // the current repeat
};

}  // namespace starling::matmul
