#pragma once

#include <numeric>

#include <starling/nn/program.hpp>

#include "team.hpp"

namespace starling::language {

/// A graph for a number of tokens, which is first described and then run. It stops wherever the
/// team gathers, so that another pass can compute while the messages of this one travel.
class Pass {
 public:
  Pass(ColumnTeam& team, Index tokens, Index width);
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;

  Index tokens() const { return tokens_; }
  nn::Value input() const { return graph_.inputs[0]; }
  /// The position of the first token.
  nn::Value position() const { return graph_.inputs[1]; }
  /// Adds a node, and returns its output.
  nn::Value operator()(nn::Node node) { return graph_.add(std::move(node)); }
  template <std::size_t count>
  std::array<nn::Value, count> each(nn::Node node) {
    std::array<nn::Value, count> outputs{};
    std::iota(outputs.begin(), outputs.end(), graph_.add(std::move(node), count));
    return outputs;
  }
  /// All columns of a value of which each member of the team has its own.
  nn::Value gather(nn::Value mine, const Partition& columns);
  void compile(nn::Value output, Device& device);

  void start(Index first, View<const float> x);
  /// Runs up to the next gather, and returns false if it has reached the end instead.
  bool compute();
  /// Does that gather. Any thread may.
  void communicate();
  const nn::Tensor& output() const { return (*program_)[output_]; }

 private:
  ColumnTeam& team_;
  Index tokens_;
  nn::Graph graph_;
  nn::Value output_ = nn::left_out;
  std::optional<nn::Program> program_;
  Index next_step_ = 0;
  const nn::Call* waiting_ = nullptr;
  const Partition* waiting_columns_ = nullptr;
};

}  // namespace starling::language
