// Every rank moves the few bodies with mass, all in the same steps, and notes their paths. Then
// each tracer follows those paths in steps of its own.

#include <fmt/core.h>

#include <starling/effort.hpp>
#include <starling/in_parallel.hpp>
#include <starling/timeline.hpp>

#include "nbody/integrator.hpp"
#include "nbody/radau.hpp"

namespace starling::nbody {
namespace {

using Coordinates = std::vector<double>;

/// A step is this share of the time in which the closest pair changes its distance. Its error is
/// then below that of rounding.
constexpr double radau_stride = 0.25;
constexpr std::size_t most_arcs = 256;

/// The fastest change of any pair so far.
struct Haste {
  double squared_rate = 0;
  Pair pair{};

  void take(double square, const Vector& velocity, double masses, Pair of) {
    const double rate = (square_of(velocity) + masses / std::sqrt(square)) / square;
    if (!(rate <= squared_rate)) *this = {std::isnan(rate) ? HUGE_VAL : rate, of};
  }
};

/// The end of the next step from `now`, of like steps that lead to `end`.
double end_of_step(double now, double end, double longest) {
  const double steps = std::ceil((end - now) / longest);
  return steps > 1 ? now + (end - now) / steps : end;
}

class FewBodies final : public Integrator {
 public:
  FewBodies(const Stage& stage, const State& start) : stage_(stage), path_(Coordinates()) {
    std::vector<Particle> all = scatter_bodies(stage.world, start.bodies);
    std::ranges::partition_copy(all, std::back_inserter(massive_), std::back_inserter(tracers_),
                                [](const Particle& each) { return each.body.mass > 0; });
    share = std::ssize(all);
    count_ = static_cast<double>(stage.world.sum(share));
    massive_ = stage.world.all_gather(massive_);
    path_ = RadauPath(Coordinates(3 * massive_.size()));
    for (std::size_t at = 0; const Particle& particle : massive_) {
      masses_.push_back(stage.physics.gravity * particle.body.mass);
      std::ranges::copy(particle.body.position, &path_.x[at]);
      std::ranges::copy(particle.body.velocity, &path_.v[at]);
      at += 3;
    }
    std::vector<double> memory = start.memory;
    stage.world.broadcast(memory);
    if (!memory.empty())
      for_each_remembered(path_, [&, at = 0](double& value) mutable { value = memory.at(at++); });
  }

  void advance(double time) override {
    const double started = seconds_now();
    const double end = std::abs(stage_.physics.dt);
    for (double now = 0; now < end;) {
      arcs_.clear();
      for (std::size_t steps = 0; now < end && steps < most_arcs; ++steps)
        now = step(time, now, end);
      move_tracers(time, now);
      if (now < end) stage_.world.poll();
    }
    force_seconds += seconds_now() - started;
  }

  std::vector<Body> bodies() const override {
    std::vector<Particle> own = tracers_;
    for (std::size_t i = 0; i < massive_.size() && stage_.world.is_root(); ++i) {
      Body& body = own.emplace_back(massive_[i]).body;
      std::copy_n(&path_.x[3 * i], 3, body.position.begin());
      std::copy_n(&path_.v[3 * i], 3, body.velocity.begin());
    }
    return gather_bodies(stage_.world, own);
  }

  std::vector<double> memory() const override {
    std::vector<double> values;
    for_each_remembered(path_, [&](double value) { values.push_back(value); });
    return values;
  }

 private:
  /// One step of the bodies with mass. Times count from the start of `advance`, and always forward.
  struct Arc {
    double start;
    double longest;  ///< What their step might have been.
    RadauPath<Coordinates> path;
  };

  template <class Path, class Visit>
  static void for_each_remembered(Path& path, Visit visit) {
    visit(path.length);
    const auto visit_row = [&](auto& row) {
      for (auto& value : row) visit(value);
    };
    visit_row(path.lost_x);
    visit_row(path.lost_v);
    std::ranges::for_each(path.terms, visit_row);
  }

  double signed_time(double time) const { return std::copysign(time, stage_.physics.dt); }
  double softened(const Vector& r) const {
    return square_of(r) + stage_.physics.softening * stage_.physics.softening;
  }
  double longest_step(const Haste& haste) const {
    return radau_stride * stage_.physics.stride / std::sqrt(haste.squared_rate);
  }

  /// The positions and their small shifts are subtracted apart, so that a close pair keeps its
  /// digits.
  Vector apart(std::size_t i, std::size_t j, const Coordinates& shift) const {
    const auto along = [&](std::size_t axis) {
      return (path_.x[3 * j + axis] - path_.x[3 * i + axis]) +
             (shift[3 * j + axis] - shift[3 * i + axis]);
    };
    return {along(0), along(1), along(2)};
  }

  void pull(const Coordinates& shift, Coordinates& pulled) const {
    const Effort effort("radau_pair", std::ssize(masses_) * (std::ssize(masses_) - 1) / 2);
    std::ranges::fill(pulled, 0);
    for (std::size_t i = 0; i < masses_.size(); ++i) {
      Vector sum{pulled[3 * i], pulled[3 * i + 1], pulled[3 * i + 2]};
      for (std::size_t j = i + 1; j < masses_.size(); ++j) {
        const Vector r = apart(i, j, shift);
        const double square = softened(r);
        const double strength = 1 / (square * std::sqrt(square));
        for (std::size_t axis = 0; axis < 3; ++axis) {
          sum[axis] += masses_[j] * strength * r[axis];
          pulled[3 * j + axis] -= masses_[i] * strength * r[axis];
        }
      }
      std::ranges::copy(sum, &pulled[3 * i]);
    }
  }

  double step(double time, double now, double end) {
    const Effort effort("radau_body", std::ssize(masses_));
    Haste haste;
    const Coordinates& v = path_.v;
    for (std::size_t i = 0; i < masses_.size(); ++i) {
      for (std::size_t j = i + 1; j < masses_.size(); ++j) {
        const Vector u{v[3 * j] - v[3 * i], v[3 * j + 1] - v[3 * i + 1],
                       v[3 * j + 2] - v[3 * i + 2]};
        haste.take(softened(apart(i, j, path_.lost_x)), u, masses_[i] + masses_[j], {i, j});
      }
    }
    const double longest = longest_step(haste);
    if (end + longest == end) {
      refuse_collision(massive_[haste.pair[0]].id, massive_[haste.pair[1]].id,
                       time + signed_time(now));
    }
    const double next = end_of_step(now, end, longest);
    evaluations +=
        path_.solve(signed_time(next - now), [&](std::size_t, const Coordinates& shift,
                                                 Coordinates& pulled) { pull(shift, pulled); }) *
        static_cast<double>(massive_.size()) / count_;
    if (!tracers_.empty()) arcs_.push_back({now, longest, path_});
    path_.finish();
    return next;
  }

  const Arc& arc_at(double time) const {
    return *(std::ranges::upper_bound(arcs_, time, {}, &Arc::start) - 1);
  }

  /// The positions of the bodies with mass, or with `times` 1 their velocities.
  void locate(double time, int times, double* values) const {
    const auto& [start, longest, path] = arc_at(time);
    const double h = path.length;
    const double part = (time - start) / std::abs(h);
    const RadauWeights weights = RadauBasis::get().integrals(part, times);
    for (std::size_t i = 0; i < path.x.size(); ++i) {
      double bend = 0;
      for (std::size_t k = radau_nodes; k-- > 0;) bend += weights[k] * path.terms[k][i];
      values[i] = times == 1 ? path.v[i] + h * bend : path.x[i] + h * (part * path.v[i] + h * bend);
    }
  }

  /// Returns how often it has found the pull on the tracer. `places` is room for those of the
  /// bodies with mass at each node, and for their velocities.
  int follow(Particle& tracer, double time, double end, Grid<double>& places) const {
    RadauPath path(Vector{});
    path.x = tracer.body.position;
    path.v = tracer.body.velocity;
    const auto from = [&](std::size_t row, std::size_t body, const Vector& own,
                          const Vector& shift) {
      const double* other = places.view().row(static_cast<Index>(row)).data() + 3 * body;
      return Vector{other[0] - own[0] - shift[0], other[1] - own[1] - shift[1],
                    other[2] - own[2] - shift[2]};
    };
    int pulls = 0;
    for (double now = arcs_.front().start, next = 0; now < end; now = next) {
      locate(now, 2, &places(0, 0));
      locate(now, 1, &places(radau_nodes, 0));
      Haste haste;
      for (std::size_t i = 0; i < masses_.size(); ++i) {
        haste.take(softened(from(0, i, path.x, {})), from(radau_nodes, i, path.v, {}), masses_[i],
                   {i, i});
      }
      // It must also follow the pull of a pair that is quicker than itself.
      const double longest = std::min(longest_step(haste), 4 * arc_at(now).longest);
      if (std::abs(stage_.physics.dt) + longest == std::abs(stage_.physics.dt)) {
        refuse_collision(massive_[haste.pair[0]].id, tracer.id, time + signed_time(now));
      }
      next = end_of_step(now, end, longest);
      for (std::size_t node = 1; node < radau_nodes; ++node) {
        locate(now + (next - now) * RadauBasis::get().nodes[node], 2,
               &places(static_cast<Index>(node), 0));
      }
      pulls += path.solve(signed_time(next - now),
                          [&](std::size_t node, const Vector& shift, Vector& pulled) {
                            pulled = {};
                            for (std::size_t i = 0; i < masses_.size(); ++i) {
                              const Vector r = from(node, i, path.x, shift);
                              const double square = softened(r);
                              const double strength = masses_[i] / (square * std::sqrt(square));
                              for (std::size_t axis = 0; axis < 3; ++axis)
                                pulled[axis] += strength * r[axis];
                            }
                          });
      path.finish();
    }
    tracer.body = {0, path.x, path.v};
    return pulls;
  }

  void move_tracers(double time, double end) {
    constexpr std::size_t batch = 16;
    std::atomic<Index> pulls = 0;
    if (tracers_.empty()) return;
    in_parallel((tracers_.size() + batch - 1) / batch, [&](std::size_t item, int /*thread*/) {
      Grid<double> places(radau_nodes + 1, 3 * std::ssize(masses_) + 1);
      for (std::size_t i = item * batch; i < std::min((item + 1) * batch, tracers_.size()); ++i) {
        const Effort effort("radau_tracer", 0);
        const int own = follow(tracers_[i], time, end, places);
        effort.add(own * (std::ssize(masses_) + 1));
        pulls += own;
      }
    });
    evaluations += static_cast<double>(pulls * stage_.world.size()) / count_;
  }

  Stage stage_;
  double count_ = 0;
  std::vector<Particle> massive_;  // all of them, as they started
  std::vector<double> masses_;     // times G
  RadauPath<Coordinates> path_;
  std::vector<Arc> arcs_;
  std::vector<Particle> tracers_;  // this rank's
};

}  // namespace

std::unique_ptr<Integrator> make_radau(const Stage& stage, const State& start) {
  return std::make_unique<FewBodies>(stage, start);
}

void refuse_collision(Index one, Index other, double time) {
  throw InputError(
      fmt::format("bodies {} and {}, counting from 1, collide at t = {:.9g}; give --softening to "
                  "let them pass, or end the run before",
                  std::min(one, other) + 1, std::max(one, other) + 1, time));
}

}  // namespace starling::nbody
