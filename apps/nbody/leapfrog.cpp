// Kick, drift, kick; or for Euler's method, kick and drift.

#include <fmt/core.h>

#include <cmath>

#include <starling/effort.hpp>
#include <starling/timeline.hpp>

#include "nbody/forces.hpp"
#include "nbody/integrator.hpp"

namespace starling::nbody {
namespace {

class Leapfrog final : public Integrator {
 public:
  Leapfrog(const Stage& stage, const State& start)
      : stage_(stage),
        physics_(stage.physics),
        step_(start.step),
        forces_(make_forces(stage)),
        particles_(scatter_bodies(stage.world, start.bodies)) {
    share = std::ssize(particles_);
  }

  void advance(double /*time*/) override {
    work = 0;
    if (physics_.method == Method::euler || evaluations == 0) accelerate();
    if (physics_.method == Method::euler) {
      kick(physics_.dt);
      return drift(1);
    }
    do {
      const double part = physics_.method == Method::leapfrog ? 1 : next_part();
      kick(part * physics_.dt / 2);
      drift(part);
      accelerate();
      kick(part * physics_.dt / 2);
    } while (done_ > 0);
  }

  std::vector<Body> bodies() const override { return gather_bodies(stage_.world, particles_); }

  std::vector<Particle>* spread() override { return &particles_; }

  void balance(std::span<const double> speeds) override {
    forces_->balance(particles_, speeds);
    share = std::ssize(particles_);
  }

 private:
  double now() const { return (static_cast<double>(step_) + done_) * physics_.dt; }
  /// Turns an acceleration in the frame's units, times a time, into a velocity.
  double scaled(double time) const {
    const Frame& frame = stage_.frame;
    return time * physics_.gravity * (frame.mass / frame.length / frame.length);
  }

  /// The share of `dt` for the next step: a power of two, in which no body is pulled further than a
  /// fortieth of the softening.
  double next_part() const {
    const Effort effort("body_pass", std::ssize(particles_));
    double strongest = 0;
    for (const Particle& particle : particles_) {
      strongest = std::max(strongest, square_of(particle.acceleration));
    }
    const double pull = scaled(std::sqrt(stage_.world.max(strongest)));
    const double longest = physics_.stride * std::sqrt(physics_.softening / 20 / pull);
    double part = 1;
    while (part * std::abs(physics_.dt) > longest || std::fmod(done_, part) != 0) {
      part /= 2;
      if (part > 0x1p-40) continue;
      throw InputError(
          fmt::format("at t = {:g} the forces need steps of under 1e-12 of --dt; use more "
                      "--softening, or a smaller --dt",
                      now()));
    }
    return part;
  }

  void accelerate() {
    const double started = seconds_now();
    forces_->accelerate(particles_, now());
    force_seconds += seconds_now() - started;
    ++evaluations;
    share = std::ssize(particles_);
    for (const Particle& particle : particles_) work += particle.cost;
  }

  void kick(double time) {
    const Effort effort("body_pass", std::ssize(particles_));
    const double factor = scaled(time);
    for (Particle& particle : particles_)
      add(particle, particle.body.velocity, factor, particle.acceleration);
  }

  void drift(double part) {
    const Effort effort("body_pass", std::ssize(particles_));
    done_ += part;
    if (done_ == 1) {
      done_ = 0;
      ++step_;
    }
    for (Particle& particle : particles_) {
      add(particle, particle.body.position, part * physics_.dt, particle.body.velocity);
    }
  }

  void add(const Particle& particle, Vector& sum, double factor, const Vector& term) const {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      sum[axis] += factor * term[axis];
      if (!std::isfinite(sum[axis])) [[unlikely]]
        blow_up(particle);
    }
  }

  [[noreturn]] void blow_up(const Particle& particle) const {
    throw InputError(
        fmt::format("the run blows up at step {} (t = {:g}): body {}, counting from 1, has hit "
                    "another or flown out of range; use {} --softening{} or a smaller --dt",
                    step_, now(), particle.id + 1, physics_.softening > 0 ? "more" : "some",
                    physics_.single && !physics_.tree ? ", --precision double" : ""));
  }

  Stage stage_;
  Physics physics_;
  Index step_;
  double done_ = 0;  // the share of the current step
  std::unique_ptr<Forces> forces_;
  std::vector<Particle> particles_;
};

}  // namespace

std::unique_ptr<Integrator> make_leapfrog(const Stage& stage, const State& start) {
  return std::make_unique<Leapfrog>(stage, start);
}

}  // namespace starling::nbody
