#pragma once

#include <optional>
#include <span>
#include <vector>

#include <starling/world.hpp>

namespace starling {

/// Measures how fast each rank works, on the job's own steps, so that a slow one can be given less.
/// A rank's time is that of its compute phase: waiting for a slower rank does not count.
class Balancer {
 public:
  /// Where a move of work is costly, a rank counts as slow only after two readings that say so.
  enum class Moves { cheap, costly };

  /// Make it just before the first step. It does nothing on one rank, or if not `enabled`.
  Balancer(World world, bool enabled, Moves moves = Moves::cheap);

  /// Collective, after each step, with the work that this rank did in it. A few times a second it
  /// gives every rank the same speeds, in work a second. Most calls send nothing.
  std::optional<std::vector<double>> after_step(double work);

 private:
  struct Reading {
    double work = 0;
    double computing = 0;  ///< In seconds.
    double elapsed = 0;
  };

  std::vector<double> speeds(std::span<const Reading> readings);
  std::optional<std::vector<double>> lasting_speeds(std::span<const Reading> readings);
  void restart();

  World world_;
  bool enabled_;
  Moves moves_;
  double window_;
  Reading start_;
  double work_ = 0;
  Index steps_ = 0;
  Index next_ask_ = 1;
  std::vector<Reading> memory_;  // of each rank; earlier windows count less and less
};

/// Shares of `total` in proportion to the weights. None is empty if there is enough for all.
Partition in_proportion(Index total, std::span<const double> weights);

/// Each share over the total, for a report.
std::vector<double> fractions_of(const Partition& shares);

/// How long the last rank needs for its share.
double time_for(const Partition& shares, std::span<const double> speeds);

/// Shares that suit the speeds, if they save at least the fraction `least_gain` of the time. The
/// default is above the noise in the speeds of like nodes.
std::optional<Partition> better_shares(const Partition& shares, std::span<const double> speeds,
                                       double least_gain = 0.05);

/// Collective. `mine` is this rank's share under `from`; returns its share under `to`.
template <PlainRange R, class T = std::ranges::range_value_t<R>>
std::vector<T> reshare(const World& world, const R& mine, const Partition& from,
                       const Partition& to) {
  const int self = world.rank();
  std::vector<T> result(narrow<std::size_t>(to[self].size()));
  const auto common = [](auto values, Range held, Range other) {
    const Range part = other.within(held).shifted(-held.begin);
    return values.subspan(narrow<std::size_t>(part.begin), narrow<std::size_t>(part.size()));
  };
  for (int shift = 0; shift < world.size(); ++shift) {
    const int receiver = (self + shift) % world.size();
    const int sender = (self - shift + world.size()) % world.size();
    const auto sent = common(std::span(mine), from[self], to[receiver]);
    const auto received = common(std::span(result), to[self], from[sender]);
    if (!sent.empty() || !received.empty()) world.exchange(sent, receiver, received, sender);
  }
  return result;
}

}  // namespace starling
