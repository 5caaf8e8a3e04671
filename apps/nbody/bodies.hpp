#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <starling/world.hpp>

namespace starling::nbody {

using Vector = std::array<double, 3>;
/// Two places in the list of bodies.
using Pair = std::array<std::size_t, 2>;

inline double square_of(const Vector& r) {
  return r[0] * r[0] + r[1] * r[1] + r[2] * r[2];
}

struct Body {
  double mass = 0;
  Vector position{};
  Vector velocity{};
};

/// A body on the rank that moves it.
struct Particle {
  Body body;
  Vector acceleration{};  ///< In the units of the frame, with G = 1.
  std::int32_t id = 0;    ///< Its place in the list of bodies.
  std::int32_t cost = 1;  ///< Of its last force, for a method that shares out the bodies by that.
};

/// Collective. Even shares of rank 0's bodies, and the way back into one list in the first order.
std::vector<Particle> scatter_bodies(const World& world, std::span<const Body> bodies);
std::vector<Body> gather_bodies(const World& world, std::span<const Particle> particles);

/// The most bodies that rank 0 has memory for, and never more than a hundred million.
Index most_bodies(const World& world);

/// One body with the mass, place and motion of them all. Without any mass, it is the first body.
Body centre_of_mass(std::span<const Body> bodies);

/// What the forces are computed in. The units bring the largest mass and the system's size near 1,
/// so that single precision holds SI values, and are powers of two, so that they round nothing.
struct Frame {
  Body centre;
  double length = 1;
  double mass = 1;

  static Frame of(std::span<const Body> bodies, double softening);

  /// A position in these units. Floats count from the centre of mass, to spare their few digits.
  template <class T>
  std::array<T, 3> place(const Vector& position, double time) const {
    std::array<T, 3> scaled{};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const double origin =
          std::is_same_v<T, float> ? centre.position[axis] + centre.velocity[axis] * time : 0;
      scaled[axis] = static_cast<T>((position[axis] - origin) / length);
    }
    return scaled;
  }
};

/// Two bodies, at least one with mass, that the precision T puts at one point.
template <class T>
std::optional<Pair> find_collision(std::span<const Body> bodies, const Frame& frame);

/// What the laws of motion conserve.
struct Integrals {
  double kinetic = 0;
  double potential = 0;
  Vector momentum{};
  Vector angular_momentum{};

  /// Collective. `potentials` is the potential at each of this rank's particles.
  static Integrals of(const World& world, std::span<const Particle> particles,
                      std::span<const double> potentials);
  double energy() const { return kinetic + potential; }
};

}  // namespace starling::nbody
