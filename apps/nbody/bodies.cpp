#include "nbody/bodies.hpp"

#include <cmath>
#include <tuple>

#include <starling/effort.hpp>
#include <starling/exact_sum.hpp>
#include <starling/memory.hpp>

namespace starling::nbody {
namespace {

double power_of_two_below(double value) {
  return std::isnormal(value) ? std::ldexp(1.0, std::ilogb(value)) : 1;
}

}  // namespace

std::vector<Particle> scatter_bodies(const World& world, std::span<const Body> bodies) {
  const Partition shares(world.max(bodies.size()), world.size());
  const std::vector<Body> own = world.scatter(bodies, shares);
  const Effort effort("body_copy", std::ssize(own));
  std::vector<Particle> particles(own.size());
  for (std::size_t i = 0; i < own.size(); ++i) {
    particles[i] = {
        own[i], {}, narrow<std::int32_t>(shares[world.rank()].begin + static_cast<Index>(i))};
  }
  return particles;
}

// One rank at a time, so that rank 0 holds little more than the list.
std::vector<Body> gather_bodies(const World& world, std::span<const Particle> particles) {
  const auto count = narrow<std::size_t>(world.sum(particles.size()));
  if (!world.is_root()) {
    const Effort effort("body_copy", std::ssize(particles));
    std::vector<std::int32_t> ids(particles.size());
    std::vector<Body> own(particles.size());
    std::ranges::transform(particles, ids.begin(), &Particle::id);
    std::ranges::transform(particles, own.begin(), &Particle::body);
    world.send(ids, 0);
    world.send(own, 0);
    return {};
  }
  const Effort effort("body_copy", static_cast<Index>(count));
  std::vector<Body> bodies(count);
  for (const Particle& particle : particles) bodies[particle.id] = particle.body;
  for (int rank = 1; rank < world.size(); ++rank) {
    const std::vector<std::int32_t> ids = world.receive<std::int32_t>(rank);
    for (auto id = ids.begin(); const Body& body : world.receive<Body>(rank)) bodies[*id++] = body;
  }
  return bodies;
}

Index most_bodies(const World& world) {
  // The whole list and its labels, and a rank's share with what its method needs beside it.
  const Index bytes_per_body = 90 + 340 / world.size();
  return std::min<Index>(available_memory(world.ranks_on_host()) / bytes_per_body, 100'000'000);
}

Body centre_of_mass(std::span<const Body> bodies) {
  Body centre;
  for (const Body& body : bodies) centre.mass += body.mass;
  if (centre.mass == 0) return bodies[0];
  for (const Body& body : bodies) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      centre.position[axis] += body.mass / centre.mass * body.position[axis];
      centre.velocity[axis] += body.mass / centre.mass * body.velocity[axis];
    }
  }
  return centre;
}

Frame Frame::of(std::span<const Body> bodies, double softening) {
  const Effort effort("body_frame", std::ssize(bodies));
  const Body centre = centre_of_mass(bodies);
  double size = softening;
  double heaviest = 0;
  for (const Body& body : bodies) {
    heaviest = std::max(heaviest, body.mass);
    for (std::size_t axis = 0; axis < 3; ++axis) {
      size = std::max(size, std::abs(body.position[axis] - centre.position[axis]));
    }
  }
  return {centre, power_of_two_below(size), power_of_two_below(heaviest)};
}

template <class T>
std::optional<Pair> find_collision(std::span<const Body> bodies, const Frame& frame) {
  // At each point, a body with mass sorts first.
  std::vector<std::tuple<std::array<T, 3>, bool, std::size_t>> sorted;
  for (const Body& body : bodies) {
    sorted.emplace_back(frame.place<T>(body.position, 0), body.mass == 0, sorted.size());
  }
  std::ranges::sort(sorted);
  const auto first = std::ranges::adjacent_find(sorted, [](const auto& a, const auto& b) {
    return std::get<0>(a) == std::get<0>(b) && !std::get<1>(a);
  });
  if (first == sorted.end()) return std::nullopt;
  const auto [low, high] = std::minmax(std::get<2>(first[0]), std::get<2>(first[1]));
  return std::array{low, high};
}

template std::optional<Pair> find_collision<float>(std::span<const Body>, const Frame&);
template std::optional<Pair> find_collision<double>(std::span<const Body>, const Frame&);

Integrals Integrals::of(const World& world, std::span<const Particle> particles,
                        std::span<const double> potentials) {
  const Effort effort("body_integrals", std::ssize(particles));
  std::array<ExactSum, 8> sums;
  for (std::size_t i = 0; i < particles.size(); ++i) {
    const auto& [mass, r, v] = particles[i].body;
    if (mass == 0) continue;
    sums[0] += mass * square_of(v) / 2;
    sums[1] += mass * potentials[i] / 2;  // each pair is met from both ends
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const std::size_t next = (axis + 1) % 3;
      const std::size_t last = (axis + 2) % 3;
      sums[2 + axis] += mass * v[axis];
      sums[5 + axis] += mass * (r[next] * v[last] - r[last] * v[next]);
    }
  }
  const std::vector<double> all = world.sum(sums);
  return {all[0], all[1], {all[2], all[3], all[4]}, {all[5], all[6], all[7]}};
}

}  // namespace starling::nbody
