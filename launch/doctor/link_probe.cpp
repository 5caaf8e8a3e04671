#include "launch/doctor/link_probe.hpp"

#include <fmt/core.h>

#include <cstdio>

#include <starling/timeline.hpp>

#include "cluster/session.hpp"

namespace starling::launch {
namespace {

constexpr Index largest_message = Index{1} << 22;

/// Sends that many bytes to rank 1 and takes them back.
double round_trip(const World& world, Index bytes) {
  Bytes payload(narrow<std::size_t>(bytes));
  const double started = seconds_now();
  world.send(payload, 1);
  world.receive_into(payload, 1);
  return seconds_now() - started;
}

void echo(const World& world) {
  for (Bytes payload; !(payload = world.receive<std::byte>(0)).empty();) world.send(payload, 0);
}

/// Up to `count` round trips, quickest first. A slow link gets fewer.
std::vector<double> round_trips(const World& world, Index bytes, std::size_t count) {
  std::vector<double> seconds;
  const double deadline = seconds_now() + 0.5;
  while (seconds.size() < 3 || (seconds.size() < count && seconds_now() < deadline)) {
    seconds.push_back(round_trip(world, bytes));
  }
  std::ranges::sort(seconds);
  return seconds;
}

LinkSpeed measure(const World& world) {
  const std::vector<double> short_trips = round_trips(world, 1, 200);
  Index bytes = Index{1} << 18;
  while (bytes < largest_message && round_trip(world, bytes) < 0.2) bytes *= 2;
  const double seconds = round_trips(world, bytes, 5).front();
  world.send(Bytes(), 1);
  return {short_trips[short_trips.size() / 2] / 2 * 1e6,
          16e-6 * static_cast<double>(bytes) / seconds};
}

}  // namespace

int play_link_probe() {
  return run_session(
      [](const World& world) {
        if (world.size() == 1) return;
        if (!world.is_root()) return echo(world);
        const LinkSpeed speed = measure(world);
        fmt::print("{} {}\n", speed.latency_us, speed.mbit);
      },
      [](const std::string& message) { fmt::print(stderr, "starling: error: {}\n", message); });
}

}  // namespace starling::launch
