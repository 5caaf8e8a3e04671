#include "nbody/recording.hpp"

#include <strings.h>

#include <bit>

namespace starling::nbody {
namespace {

constexpr Index most_shown = 40'000;
constexpr Index most_shown_by_0_1 = 10'000;  // in the checkpoints of Starling 0.1
constexpr Index most_points = 2'560'000;
constexpr Index least_samples = 128;
constexpr Index most_samples = 8192;

}  // namespace

Index Recording::interval(Index bodies, Index steps) {
  const Index samples = std::clamp(most_points / bodies, least_samples, most_samples);
  return static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(divide_up(steps, samples))));
}

Recording::Recording(const System& system, const Frame& frame, double dt, std::string follow)
    : system_(system), follow_(std::move(follow)), frame_(frame), dt_(dt) {
  choose(most_shown);
}

// Of a larger crowd it shows an even choice, and every body with a hundredth of the mass.
void Recording::choose(Index most) {
  const auto& bodies = system_.bodies;
  const auto& names = system_.labels.names;
  const auto stride = static_cast<std::size_t>(divide_up(std::ssize(bodies), most));
  shown_.clear();
  tracks_ = {.unit = frame_.length};
  for (std::size_t i = 0; i < bodies.size(); ++i) {
    if (i % stride != 0 && bodies[i].mass <= frame_.centre.mass / 100) continue;
    const bool is_named = i < names.size() && strcasecmp(names[i].c_str(), follow_.c_str()) == 0;
    if (!follow_.empty() && !tracks_.followed && (is_named || follow_ == std::to_string(i + 1))) {
      tracks_.followed = shown_.size();
    }
    shown_.push_back(i);
    tracks_.masses.push_back(bodies[i].mass);
  }
  if (names.size() == bodies.size()) tracks_.names = names;
  if (follow_.empty() || tracks_.followed) return;
  throw InputError("--follow: the film shows no body with the name or number " + follow_);
}

void Recording::add(const State& state) {
  constexpr float out_of_sight = 1e30F;
  if (!steps_.empty() && steps_.back() == state.step) return;
  steps_.push_back(state.step);
  const double time = tracks_.times.emplace_back(static_cast<double>(state.step) * dt_);
  for (const std::size_t body : shown_) {
    auto& point =
        tracks_.points.emplace_back(frame_.place<float>(state.bodies[body].position, time));
    for (float& coordinate : point)
      coordinate = std::clamp(coordinate, -out_of_sight, out_of_sight);
  }
}

void Recording::keep_in(Archive& archive, Index interval) {
  std::vector<Index> loaded_steps;
  std::vector<Tracks::Point> loaded_points;
  std::vector<Index>& steps = archive.is_loading() ? loaded_steps : steps_;
  std::vector<Tracks::Point>& points = archive.is_loading() ? loaded_points : tracks_.points;
  Index count = std::ssize(points);
  archive.keep_on_root("film steps", steps);
  archive.keep_on_root("film points", count);
  points.resize(narrow<std::size_t>(count));
  archive.stream<float>("film", {count, 3}, [&](const Archive::Move& move) {
    move(std::as_writable_bytes(std::span(points)));
  });
  if (!archive.is_loading()) return;
  if (points.size() != steps.size() * shown_.size()) choose(most_shown_by_0_1);
  if (points.size() != steps.size() * shown_.size()) return;
  for (std::size_t sample = 0; sample < steps.size(); ++sample) {
    if (steps[sample] % interval != 0) continue;
    steps_.push_back(steps[sample]);
    tracks_.times.push_back(static_cast<double>(steps[sample]) * dt_);
    const auto places = std::span(points).subspan(sample * shown_.size(), shown_.size());
    tracks_.points.insert(tracks_.points.end(), places.begin(), places.end());
  }
}

}  // namespace starling::nbody
