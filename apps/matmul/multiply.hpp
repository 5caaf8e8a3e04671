#pragma once

#include <array>

#include <starling/app.hpp>

#include "matmul/shares.hpp"

namespace starling::matmul {

/// A working rank's place in the plan, and the ranks that it exchanges panels and sums with.
struct Neighbours {
  Neighbours(const World& world, const Plan& plan, Seat place);

  Seat seat;
  Block block;   ///< Of C.
  World row;     ///< Numbered by their columns.
  World column;  ///< Numbered by their rows.
  World stack;   ///< The same seat in every layer.
};

/// One working rank's part in a product, with the buffers for it.
template <class T>
class Multiplication {
 public:
  Multiplication(Job& job, const Plan& plan, Seat seat, Shares<T>& shares);

  /// Collective among the working ranks. It advances the progress by this rank's share of K.
  void run();

 private:
  /// A panel's two operands on this rank, which are its own pieces or else the buffers.
  struct Stage {
    View<const T> a, b;
    Grid<T> a_buffer, b_buffer;
  };

  void multiply_part(int part, View<T> c);
  void fetch(const Panel& panel, Stage& stage);
  void multiply(const Stage& stage, View<T> c, bool accumulate);

  Job& job_;
  const Plan& plan_;
  Neighbours neighbours_;
  Shares<T>& shares_;
  std::array<Stage, 2> stages_;
  Grid<T> term_;  // one part's product
};

}  // namespace starling::matmul
