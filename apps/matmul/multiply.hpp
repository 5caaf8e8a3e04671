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

/// How far a product has come. It is the same on every working rank, and holds for any plan.
struct Position {
  explicit Position(int parts) : depths(parts) {}

  int parts_added = 0;        ///< C is the sum of these. Before any, it is the first part's sum.
  std::vector<Index> depths;  ///< How many terms the sum of each part has.
};

/// One working rank's part in a product, with the buffers for it. The layers take the parts of K
/// in rounds, and go through a round in the same number of steps. All calls are collective among
/// the working ranks.
template <class T>
class Multiplication {
 public:
  struct Hooks {
    /// Before a round, for each of its parts that has a depth already: puts back that part's sum.
    std::function<void(int part)> restore;
    /// After a step, with the terms that it added on all layers and on this one.
    std::function<void(Index all, Index own)> pause;
  };

  /// `short_steps` is for a product that may have to stop soon.
  Multiplication(Job& job, Plan& plan, Seat seat, Shares<T>& shares, bool short_steps);

  /// Takes the product from `position` to its end.
  void run(Position& position, const Hooks& hooks);

  /// This rank's block of the sum of a part in the current round, if the part is its layer's.
  Piece<T>* sum_of(int part);
  /// In a pause: changes to a plan that differs only in the shares of the rows and columns.
  void move_to(const Plan& plan);

 private:
  /// A panel's two operands on this rank, which are its own pieces or else the buffers.
  struct Stage {
    Range ks;
    View<const T> a, b;
    Grid<T> a_buffer, b_buffer;
  };

  Index steps_per_round() const;
  Range terms_of(int part, Index step, const Position& position) const;
  void multiply(int part, std::span<const Panel> panels, Range ks);
  void fetch(const Panel& panel, Stage& stage);
  void add_parts(Range parts);

  Job& job_;
  Plan& plan_;
  Neighbours neighbours_;
  Shares<T>& shares_;
  Index step_width_;  // where a part is one panel
  std::array<Stage, 2> stages_;
  Piece<T> term_;  // one part's product
};

}  // namespace starling::matmul
