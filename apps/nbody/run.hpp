#pragma once

#include <optional>
#include <string>

#include <starling/app.hpp>
#include <starling/io/animation.hpp>

#include "nbody/integrator.hpp"
#include "nbody/system.hpp"

namespace starling::nbody {

/// The bodies, which are a file or are generated, how they move, and what to write.
struct Settings {
  static constexpr double generated_softening = 0.05;

  std::string input;
  TableFormat format;
  std::optional<Index> plummer;
  std::optional<Index> galaxy;
  std::optional<Index> collision;
  /// At most two of these three.
  std::optional<Index> steps;
  std::optional<double> dt;
  std::optional<double> time;
  std::optional<double> softening;
  UnitChoice units;
  std::string integrator = "auto";
  std::string forces = "auto";
  std::string precision = "double";
  double stride = 1;
  std::string out;
  std::string snapshots;
  std::optional<Index> snapshot_every;
  std::string animate;
  std::string follow;
  Viewpoint framing;
};

/// What the settings come to for some bodies.
struct Course {
  Physics physics;
  Index steps = 0;

  static Course of(const Settings& settings, const System& system);
};

/// What became of a run, on rank 0.
struct Outcome {
  Course course;
  std::vector<Body> bodies;
  Integrals initial;
  Integrals final;
  std::optional<Index> resumed_from;
  std::vector<double> shares;  ///< Of the ranks that took part.
  double evaluations = 0;      ///< Of the forces on all bodies.
  double force_seconds = 0;
  double step_seconds = 0;
};

/// Collective. Reads or generates the bodies, takes the steps and writes the outputs.
Outcome simulate(Job& job, const Settings& settings);

}  // namespace starling::nbody
