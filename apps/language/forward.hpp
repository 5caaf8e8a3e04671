#pragma once

#include <deque>
#include <map>

#include "pass.hpp"
#include "share.hpp"
#include "survey.hpp"

namespace starling::language {

/// One rank's part in a model's arithmetic. Each row of `x` is a token.
class Forward {
 public:
  Forward(Job& job, const Architecture& model, const Arrangement& arrangement, const Share& share);

  /// Collective over the team: takes the tokens at the positions from `first` on through its
  /// layers.
  void run_layers(Index first, View<float> x);
  /// This rank's columns of the logits, until the next call.
  View<const float> logits(View<const float> x);

 private:
  enum class Purpose : std::uint8_t { layers, late_half, logits };

  nn::Value layers(Pass& pass, nn::Value x);
  nn::Value output(Pass& pass, nn::Value x) const;
  Pass& pass_for(Purpose purpose, Index first, View<const float> x);

  Job& job_;
  const Architecture& model_;
  const Stage& stage_;
  const Share& share_;
  ColumnTeam team_;
  bool overlaps_;
  std::deque<nn::KeyValueCache> caches_;
  std::map<std::pair<Purpose, bool>, std::unique_ptr<Pass>> passes_;
};

}  // namespace starling::language
