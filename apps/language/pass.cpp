#include "pass.hpp"

namespace starling::language {

Pass::Pass(ColumnTeam& team, Index tokens, Index width) : team_(team), tokens_(tokens) {
  graph_.add_input(nn::Tensor::described(nn::Type::float32, {tokens, width}));
  graph_.add_input(nn::Tensor::described(nn::Type::int64, {1}));
}

nn::Value Pass::gather(nn::Value mine, const Partition& columns) {
  if (team_.size() == 1) return mine;
  const auto shapes = [this, total = columns.total()](nn::Call& call) {
    call.give(nn::Type::float32, {tokens_, total});
  };
  const auto wait = [this, columns](nn::Call& call) {
    waiting_ = &call;
    waiting_columns_ = &columns;
  };
  return graph_.add(nn::node_of(
      {.name = "gather", .shapes = shapes, .plain = wait, .states_effort = true}, {mine}));
}

void Pass::compile(nn::Value output, Device& device) {
  graph_.outputs = {output_ = output};
  program_.emplace(graph_, device);
  graph_.nodes = {};
}

void Pass::start(Index first, View<const float> x) {
  copy(x, (*program_)[input()].matrix());
  *(*program_)[position()].as<Index>() = first;
  next_step_ = 0;
}

bool Pass::compute() {
  for (; waiting_ == nullptr && next_step_ < program_->steps(); ++next_step_) {
    program_->run({next_step_, next_step_ + 1});
  }
  return waiting_ != nullptr;
}

void Pass::communicate() {
  if (const nn::Call* call = std::exchange(waiting_, nullptr)) {
    team_.gather(*waiting_columns_, call->in(0).matrix(), call->out().matrix());
  }
}

}  // namespace starling::language
