#include "nbody/ring.hpp"

namespace starling::nbody {
namespace {

/// With fewer pairs in a turn, handing the transfer to another thread takes longer than it saves.
constexpr Index pairs_worth_overlap = 100'000;

}  // namespace

template <class T>
Ring<T>::Ring(World world, Partition shares)
    : world_(std::move(world)),
      shares_(std::move(shares)),
      own_(4, shares_[world_.rank()].size()) {}

template <class T>
void Ring<T>::circulate(const Meet& meet) {
  const int ranks = world_.size();
  const auto rank_ahead = [&](int places) { return (world_.rank() + places) % ranks; };
  const Grid<T>* held = &own_;
  const std::function<void()> pass_on = [&] {
    world_.exchange(held->values(), rank_ahead(ranks - 1), arriving_.values(), rank_ahead(1));
  };
  const std::function<void()> meet_held = [&] {
    meet(held->view(), held == &own_ ? Sources::after_target : Sources::all);
  };

  for (int turn = 1; turn < ranks; ++turn) {
    arriving_.reshape(4, shares_[rank_ahead(turn)].size());
    if (own_.columns() * own_.columns() >= pairs_worth_overlap) {
      world_.overlap(pass_on, meet_held);
    } else {
      pass_on();
      meet_held();
    }
    std::swap(visiting_, arriving_);
    held = &visiting_;
  }
  meet_held();
  meet(own_.view(), Sources::before_target);
}

template class Ring<float>;
template class Ring<double>;

}  // namespace starling::nbody
