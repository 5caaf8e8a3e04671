// The Hermite method of order 6 (Nitadori and Makino 2008), with a step for each body. Steps are
// `dt` over a power of two, so that many bodies are due at once and all meet at its end. Every rank
// has all the bodies, and finds the pull on a share of those that are due.

#include <cmath>
#include <numeric>

#include <starling/effort.hpp>
#include <starling/timeline.hpp>

#include "nbody/hermite_kernels.hpp"
#include "nbody/integrator.hpp"

namespace starling::nbody {
namespace {

/// A step is this share of the time in which the body's acceleration changes.
constexpr double hermite_stride = 0.1;
constexpr Index ticks_in_dt = Index{1} << 52;
constexpr Index pairs_worth_threads = 10'000;
constexpr Index pairs_worth_ranks = 100'000;

class Hermite final : public Integrator {
 public:
  Hermite(const Stage& stage, const State& start)
      : stage_(stage), tick_(stage.physics.dt / ticks_in_dt) {
    std::vector<Particle> all = stage.world.all_gather(scatter_bodies(stage.world, start.bodies));
    share = Partition(std::ssize(all), stage.world.size())[stage.world.rank()].size();
    // The bodies with mass come first, as only they pull.
    const auto tracers =
        std::ranges::stable_partition(all, [](auto& each) { return each.body.mass > 0; });
    masses_.resize(
        narrow<std::size_t>(round_up(std::ssize(all) - std::ssize(tracers), hermite_lanes)));
    // An odd number of runs keeps the rows from sharing their places in the cache.
    const Index columns = round_up(std::ssize(all), hermite_lanes) | hermite_lanes;
    known_ = Grid<double>(18, columns, 0);
    now_ = Grid<double>(9, columns, 0);
    ages_.resize(narrow<std::size_t>(columns));
    for (std::size_t i = 0; i < all.size(); ++i) {
      const Body& body = all[i].body;
      if (body.mass > 0) masses_[i] = stage.physics.gravity * body.mass;
      set(0, i, body.position);
      set(1, i, body.velocity);
      bodies_.push_back({.mass = body.mass, .id = all[i].id});
    }
    order_.resize(all.size());
    std::iota(order_.begin(), order_.end(), 0);
    std::vector<double> memory = start.memory;
    stage.world.broadcast(memory);
    if (!memory.empty()) recall(memory);
  }

  void advance(double time) override {
    const double started = seconds_now();
    time_ = time;
    if (bodies_[0].step == 0) begin();
    for (Tracked& body : bodies_) body.tick = 0;
    sort(order_);
    for (Index tick = 0, blocks = 1; tick < ticks_in_dt; ++blocks) {
      tick += bodies_[order_[0]].step;
      const auto is_due = [&](std::size_t i) { return tick % bodies_[i].step == 0; };
      const std::span due(order_.begin(), std::ranges::partition_point(order_, is_due));
      const Effort effort("hermite_step", std::ssize(due));
      const std::vector<Tug>& tugs = tugs_at(tick, due);
      for (std::size_t at = 0; at < due.size(); ++at) correct(due[at], tick, tugs[at]);
      // Their new steps divide the time, and the others' do not, so they stay in front.
      sort(due);
      if (blocks % 4096 == 0) stage_.world.poll();
    }
    force_seconds += seconds_now() - started;
  }

  std::vector<Body> bodies() const override {
    std::vector<Body> list(stage_.world.is_root() ? bodies_.size() : 0);
    for (std::size_t i = 0; i < list.size(); ++i)
      list[bodies_[i].id] = {bodies_[i].mass, get(0, i), get(1, i)};
    return list;
  }

  std::vector<double> memory() const override {
    const std::span<const double> higher = known_.values().subspan(6 * ages_.size());
    std::vector<double> values(higher.begin(), higher.end());
    for (const Tracked& body : bodies_) values.push_back(static_cast<double>(body.step));
    return values;
  }

 private:
  struct Tracked {
    double mass = 0;
    std::int32_t id = 0;
    Index tick = 0;  ///< When its column of `known_` was found.
    Index step = 0;
  };

  void recall(std::span<const double> memory) {
    std::ranges::copy(memory.first(12 * ages_.size()), &known_(6, 0));
    for (auto step = memory.last(bodies_.size()).begin(); Tracked & body : bodies_) {
      body.step = static_cast<Index>(*step++);
    }
  }

  Vector get(Index order, std::size_t i) const {
    const auto column = static_cast<Index>(i);
    return {known_(3 * order, column), known_(3 * order + 1, column),
            known_(3 * order + 2, column)};
  }
  void set(Index order, std::size_t i, const Vector& value) {
    for (int axis = 0; axis < 3; ++axis)
      known_(3 * order + axis, static_cast<Index>(i)) = value[axis];
  }
  void sort(std::span<std::size_t> some) const {
    std::ranges::sort(some, {}, [&](std::size_t i) { return bodies_[i].step; });
  }

  /// The second derivative of a pull needs the accelerations, so it takes two passes.
  void begin() {
    for (const bool is_last : {false, true}) {
      const std::vector<Tug>& tugs = tugs_at(0, order_);
      for (std::size_t i = 0; i < bodies_.size(); ++i) {
        for (int order = 0; order < 3; ++order) set(2 + order, i, tugs[i].derivatives[order]);
        if (is_last) choose_step(i, 0, tugs[i], 0);
      }
    }
  }

  const std::vector<Tug>& tugs_at(Index tick, std::span<const std::size_t> due) {
    const auto age = [&](std::size_t i) {
      ages_[i] = static_cast<double>(tick - bodies_[i].tick) * tick_;
    };
    const Effort predicting("hermite_predict", std::ssize(masses_));
    for (std::size_t i = 0; i < std::min(masses_.size(), bodies_.size()); ++i) age(i);
    predict_motion(known_.view(), ages_.data(), {0, std::ssize(masses_)}, now_.view());
    for (const std::size_t i : due) {
      if (i < masses_.size()) continue;
      age(i);
      predict_motion(known_.view(), ages_.data(), Range{0, 1}.shifted(static_cast<Index>(i)),
                     now_.view());
    }
    const World& world = stage_.world;
    const Index pairs = std::ssize(due) * std::ssize(masses_);
    const bool is_shared = pairs >= pairs_worth_ranks * world.size();
    const Partition shares(std::ssize(due), is_shared ? world.size() : 1);
    const Range own = shares[is_shared ? world.rank() : 0];
    tugs_.resize(due.size());
    const Effort pulling("kernel_hermite", own.size() * std::ssize(masses_),
                         pairs >= pairs_worth_threads ? own.size() : 1);
#pragma omp parallel for if (pairs >= pairs_worth_threads)
    for (auto at = static_cast<std::size_t>(own.begin); at < static_cast<std::size_t>(own.end);
         ++at) {
      tugs_[at] =
          tug_on(now_.view(), static_cast<Index>(due[at]), masses_, stage_.physics.softening);
    }
    if (is_shared) world.all_gather_in_place(tugs_, shares);
    evaluations += static_cast<double>(due.size()) / static_cast<double>(bodies_.size());
    return tugs_;
  }

  void correct(std::size_t i, Index tick, const Tug& tug) {
    const double h = static_cast<double>(bodies_[i].step) * tick_;
    const auto& [a1, j1, s1] = tug.derivatives;
    const Vector x0 = get(0, i), v0 = get(1, i), a0 = get(2, i), j0 = get(3, i), s0 = get(4, i);
    Vector x1{}, v1{}, c1{};
    for (std::size_t k = 0; k < 3; ++k) {
      v1[k] = v0[k] +
              h * ((a1[k] + a0[k]) / 2 + h * ((j0[k] - j1[k]) / 10 + h * (s1[k] + s0[k]) / 120));
      x1[k] = x0[k] +
              h * ((v1[k] + v0[k]) / 2 + h * ((a0[k] - a1[k]) / 10 + h * (j1[k] + j0[k]) / 120));
      // The third derivative, at its end, of the polynomial that has these values at both ends.
      c1[k] =
          (60 * (a1[k] - a0[k]) - h * (36 * j1[k] + 24 * j0[k]) + h * h * (9 * s1[k] - 3 * s0[k])) /
          (h * h * h);
    }
    for (Index order = 0; const Vector& value : {x1, v1, a1, j1, s1, c1}) set(order++, i, value);
    const auto size = [](const Vector& r) { return std::sqrt(square_of(r)); };
    const double slow = size(a1) * size(s1) + size(j1) * size(j1);
    const double fast = size(j1) * size(c1) + size(s1) * size(s1);
    choose_step(i, tick, tug, fast > 0 ? std::sqrt(slow / fast) : HUGE_VAL);
  }

  /// `change_time` is by Aarseth's rule. It fails where forces cancel, and cannot see a body
  /// coming, so it is held near the time of the closest pair.
  void choose_step(std::size_t i, Index tick, const Tug& tug, double change_time) {
    const double pair_time = 1 / std::sqrt(tug.squared_rate);
    const double wanted = hermite_stride * stage_.physics.stride *
                          std::clamp(change_time, pair_time / 4, 3 * pair_time) / std::abs(tick_);
    Tracked& body = bodies_[i];
    body.tick = tick;
    body.step = body.step == 0 ? ticks_in_dt : std::min(2 * body.step, ticks_in_dt);
    while (!(static_cast<double>(body.step) <= wanted) || tick % body.step != 0) {
      body.step /= 2;
      if (body.step == 0)
        refuse_collision(body.id, nearest_to(i), time_ + static_cast<double>(tick) * tick_);
    }
  }

  Index nearest_to(std::size_t i) const {
    std::pair<double, Index> nearest{HUGE_VAL, 0};
    for (std::size_t j = 0; j < bodies_.size() && bodies_[j].mass > 0; ++j) {
      const auto apart = [&](Index axis) {
        return now_(axis, static_cast<Index>(j)) - now_(axis, static_cast<Index>(i));
      };
      if (j != i)
        nearest = std::min(nearest, {std::hypot(apart(0), apart(1), apart(2)), bodies_[j].id});
    }
    return nearest.second;
  }

  Stage stage_;
  double tick_;
  double time_ = 0;
  std::vector<Tracked> bodies_;
  std::vector<std::size_t> order_;  // of the bodies by their steps
  std::vector<double> masses_;
  Grid<double> known_;
  Grid<double> now_;
  std::vector<double> ages_;
  std::vector<Tug> tugs_;
};

}  // namespace

std::unique_ptr<Integrator> make_hermite(const Stage& stage, const State& start) {
  return std::make_unique<Hermite>(stage, start);
}

}  // namespace starling::nbody
