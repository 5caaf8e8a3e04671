#include "matmul/repeats.hpp"

#include <fmt/core.h>

#include <numeric>

#include "cluster/timeline.hpp"
#include "matmul/balance.hpp"

namespace starling::matmul {
namespace {

World first_ranks(const World& world, int count) {
  std::vector<int> ranks(count);
  std::iota(ranks.begin(), ranks.end(), 0);
  return world.subset(ranks);
}

/// PHINEAS's slices are even, and the ranks of a 1x1 grid have nothing to trade.
bool can_be_uneven(const Plan& plan) {
  return plan.scheme == Scheme::grid && plan.rows * plan.columns > 1;
}

}  // namespace

template <class T>
Repeats<T>::Repeats(Job& job, const Settings& settings, Plan& plan, double memory,
                    Shares<T>& shares)
    : job_(job),
      settings_(settings),
      plan_(plan),
      memory_(memory),
      crew_(first_ranks(job.world, plan.working_ranks())),
      seat_(*plan.seat_of(job.world.rank())),
      position_(plan.parts),
      product_(job, plan, seat_, shares, !settings.checkpoint.path.empty()),
      saves_(job, crew_, settings, plan, timing_, position_) {}

template <class T>
double Repeats<T>::run() {
  const Index all_terms = plan_.shape.k * settings_.repeats;
  if (saves_.resumes()) {
    job_.report.add("resumed_from", terms_done());
    job_.report.say(fmt::format("resumed from term {} of {}", terms_done(), all_terms));
    if (position_.parts_added > 0) saves_.restore(0, product_.sum_of(0));
  }
  job_.progress.start("multiplying", all_terms, terms_done());
  saves_.checkpoint().begin(plan_.shape.m * plan_.shape.n * plan_.element_bytes * plan_.layers);
  crew_.barrier();
  Balancer balancer(crew_, !settings_.even_shares && can_be_uneven(plan_), Balancer::Moves::costly);
  const typename Multiplication<T>::Hooks hooks{
      .restore = [&](int part) { saves_.restore(part % plan_.layers, product_.sum_of(part)); },
      .pause = [&](Index all, Index own) { after_step(balancer, all, own); }};
  while (true) {
    started_ = seconds_now() - timing_.seconds;
    product_.run(position_, hooks);
    crew_.barrier();
    timing_.seconds = seconds_now() - started_;
    timing_.fastest = std::min(timing_.fastest, timing_.seconds);
    if (timing_.repeat + 1 == settings_.repeats) break;
    timing_ = {timing_.repeat + 1, 0, timing_.fastest};
    position_ = Position(plan_.parts);
  }
  report_shares();
  return std::max(timing_.fastest, 1e-9);
}

template <class T>
void Repeats<T>::pause() {
  if (saves_.checkpoint().due_now()) saves_.save(timing_, position_, product_);
}

template <class T>
Index Repeats<T>::terms_done() const {
  return std::reduce(position_.depths.begin(), position_.depths.end(),
                     timing_.repeat * plan_.shape.k);
}

template <class T>
void Repeats<T>::after_step(Balancer& balancer, Index all_terms, Index own_terms) {
  job_.progress.advance(all_terms);
  timing_.seconds = seconds_now() - started_;
  if (saves_.checkpoint().due()) saves_.save(timing_, position_, product_);

  const auto speeds = balancer.after_step(static_cast<double>(plan_.block_of(seat_).size()) *
                                          static_cast<double>(own_terms));
  if (!speeds) return;
  const bool one_host = job_.world.ranks_on_host() == job_.world.size();
  const Index terms_left = (plan_.shape.k * settings_.repeats - terms_done()) / plan_.layers;
  if (const auto plan = rebalanced(plan_, {*speeds, terms_left, memory_, one_host ? 2e9 : 110e6})) {
    product_.move_to(*plan);
  }
}

template <class T>
void Repeats<T>::report_shares() const {
  const auto whole = static_cast<double>(plan_.shape.m * plan_.shape.n) * plan_.layers;
  std::vector<double> shares(job_.world.size());
  for (int rank = 0; rank < plan_.working_ranks(); ++rank) {
    shares[rank] = static_cast<double>(plan_.block_of(*plan_.seat_of(rank)).size()) / whole;
  }
  job_.report.add("shares", shares);
}

template class Repeats<float>;
template class Repeats<double>;

}  // namespace starling::matmul
