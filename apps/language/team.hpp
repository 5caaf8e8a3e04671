#pragma once

#include <starling/world.hpp>

namespace starling::language {

/// Ranks that each compute some columns of a result.
class ColumnTeam {
 public:
  ColumnTeam(const World& world, Range ranks);

  int size() const { return world_.size(); }
  int member() const { return world_.rank(); }

  /// Gives every member all the columns. A token waits for this four times
  /// in every layer, so each member sends straight to every other, in one round.
  void gather(const Partition& columns, View<const float> mine, View<float> all);

  // The two steps of a gather, for one in which only the first members receive.
  void send(const Partition& columns, View<const float> mine, int receivers);
  void join(const Partition& columns, View<const float> mine, View<float> all);

 private:
  View<float> part_of(Range columns);

  World world_;
  Grid<float> parts_;  // each member's rows, end to end
};

}  // namespace starling::language
