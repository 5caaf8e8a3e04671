#include <fmt/format.h>

#include <cmath>

#include <starling/bytes.hpp>
#include <starling/effort.hpp>
#include <starling/table_options.hpp>
#include <starling/text.hpp>

#include "apps/apps.hpp"
#include "nbody/run.hpp"

namespace starling::nbody {
namespace {

void add_integrals(Report& report, const std::string& when, const Integrals& integrals) {
  const auto list = [](const Vector& v) { return std::vector(v.begin(), v.end()); };
  report.add("energy_" + when, integrals.energy());
  report.add("kinetic_" + when, integrals.kinetic);
  report.add("potential_" + when, integrals.potential);
  report.add("momentum_" + when, list(integrals.momentum));
  report.add("angular_momentum_" + when, list(integrals.angular_momentum));
}

class NbodyApp final : public App {
 public:
  Description describe() const override {
    return {.name = "nbody",
            .summary = "Simulate bodies under their own gravity",
            .example =
                "starling nbody --collision 40000 --time 60 --out end.hdf5 --animate collision.mp4",
            .resumes = true,
            .balances = true};
  }

  void declare(Options& options) override {
    Settings& s = settings_;
    const auto choose_units = [&s](const std::string& name) { s.units.system = unit_system(name); };
    options.add_optional_argument(
        "BODIES", s.input,
        "A table or .npy array with columns mass,x,y,z,vx,vy,vz, or a snapshot of Gadget or Tipsy");
    options.add("plummer", s.plummer, "N", "Generate a star cluster of N bodies instead")
        .at_least(1);
    options.add("galaxy", s.galaxy, "N", "Generate a disc galaxy with its halo").at_least(2);
    options.add("collision", s.collision, "N", "Generate two such galaxies that collide")
        .at_least(4);
    options.add("time", s.time, "T", "Length of the run (default: --steps times --dt)");
    options.add("steps", s.steps, "N", "Steps to take in all (default: 100)").within(0, 1e15);
    options.add(
        "dt", s.dt, "TIME",
        "Length of a step, which auto divides as needed; negative runs backward (default: 0.01)");
    options
        .add("softening", s.softening, "LENGTH",
             fmt::format("Weakens close encounters (default: 0, or {} for generated bodies)",
                         Settings::generated_softening))
        .at_least(0);
    options.add_parsed("units", choose_units, "NAME", "Units of the run (default: the file's own)")
        .one_of(unit_system_names());
    options
        .add("gravity", s.units.gravity, "G",
             "The gravitational constant, in place of units (default: 1)")
        .at_least(0);
    options.add("integrator", s.integrator, "NAME", "How a step is taken")
        .one_of({"auto", "adaptive", "leapfrog", "euler"});
    options
        .add("stride", s.stride, "FACTOR",
             "Multiplies the steps that auto and adaptive choose; less is more exact")
        .within(0.01, 4);
    options.add("forces", s.forces, "NAME", "Every pair, or a tree for large systems")
        .one_of({"auto", "direct", "tree"});
    options
        .add("precision", s.precision, "KIND",
             "Precision of direct forces under leapfrog and euler")
        .one_of({"single", "double"});
    options.add("out", s.out, "FILE", "Write the bodies after the last step: .csv, .npy or .hdf5");
    options.add("snapshots", s.snapshots, "FOLDER", "Write the bodies there as the run goes on");
    options
        .add("snapshot-every", s.snapshot_every, "STEPS",
             "Steps between snapshots (default: enough for at most 100)")
        .at_least(1);
    options.add("animate", s.animate, "FILE", "Draw a film: .gif, .mp4, .mov, .mkv or .avi");
    options.add("view", s.framing.plane, "PLANE", "The plane that the film shows")
        .one_of({"auto", "xy", "xz", "yz"});
    options
        .add("frame", s.framing.width, "WIDTH",
             "The length that the film spans (default: all but what escapes)")
        .at_least(1e-300);
    options.add("follow", s.follow, "BODY",
                "The name or number of a body to keep in the film's middle");
    declare_table_formats(options, {&s.format, 1});
  }

  void run(Job& job) override {
    check_options();
    const Outcome outcome = simulate(job, settings_);
    if (!job.world.is_root()) return;
    if (const auto step = outcome.resumed_from)
      job.report.say(fmt::format("resumed from step {}", *step));
    report_run(job.report, outcome);
    report_integrals(job, outcome);
  }

 private:
  void check_options() const {
    const Settings& s = settings_;
    const auto sources = std::ranges::count(
        std::array{!s.input.empty(), !!s.plummer, !!s.galaxy, !!s.collision}, true);
    if (sources != 1) {
      throw InputError(
          fmt::format("give {}one of: a file of bodies, --plummer N, --galaxy N or --collision N",
                      sources > 1 ? "only " : ""));
    }
    if (s.time && s.steps && s.dt) throw InputError("give at most two of --time, --steps and --dt");
    if (s.time && s.steps == 0 && s.time != 0) throw InputError("--time cannot pass in --steps 0");
    if (s.units.system && s.units.gravity)
      throw InputError("--units sets the gravitational constant; leave out --gravity");
    if (s.animate.empty() && (s.framing.width || !s.follow.empty()))
      throw InputError("--frame and --follow need --animate FILE");
    if (s.dt == 0) throw InputError("--dt: a step of 0 goes nowhere; use --steps 0 instead");
    const std::string& folder = s.snapshots;
    if (folder.empty() && s.snapshot_every) {
      throw InputError("--snapshot-every needs --snapshots FOLDER");
    }
    if (is_digits(folder)) {
      throw InputError(fmt::format(
          "--snapshots takes a folder, and --snapshot-every the steps between two; for a folder "
          "named {0}, write ./{0}",
          folder));
    }
  }

  static void report_run(Report& report, const Outcome& outcome) {
    constexpr std::array methods{"euler", "leapfrog", "leapfrog", "radau", "hermite"};
    const auto& [physics, steps] = outcome.course;
    const std::string method = methods.at(static_cast<std::size_t>(physics.method));
    const std::string precision = physics.single ? "single" : "double";
    const std::string forces = physics.tree ? "tree" : "direct";
    const auto count = static_cast<double>(outcome.bodies.size());
    const bool has_moved = outcome.evaluations > 0;
    const double speed =
        has_moved ? count * (count - 1) * outcome.evaluations / outcome.step_seconds : 0;
    const double time = static_cast<double>(steps) * physics.dt;
    const Effort effort("body_checksum", std::ssize(outcome.bodies));
    const std::string hash = checksum_text(checksum(std::as_bytes(std::span(outcome.bodies))));
    report.add("bodies", Index{std::ssize(outcome.bodies)});
    report.add("steps", steps);
    report.add("dt", physics.dt);
    report.add("time", time);
    report.add("gravity", physics.gravity);
    report.add("integrator", physics.is_adaptive() ? "adaptive" : method);
    report.add("method", method);
    report.add("forces", forces);
    report.add("precision", precision);
    report.add("softening", physics.softening);
    report.add("ring_ranks", Index{std::ssize(outcome.shares)});
    report.add("shares", outcome.shares);
    report.add("force_evaluations", outcome.evaluations);
    report.add("seconds_per_force", has_moved ? outcome.force_seconds / outcome.evaluations : 0);
    report.add("pairs_per_second", speed);
    report.add("checksum", hash);
    report.say(fmt::format("{} {} at t = {:g} with G = {:.6g}, by {} on {} forces in {} precision",
                           outcome.bodies.size(), count == 1 ? "body" : "bodies", time,
                           physics.gravity, method, forces, precision));
    report.say(
        fmt::format("{:.0f} evaluations of the forces, checksum {}", outcome.evaluations, hash));
  }

  void report_integrals(Job& job, const Outcome& outcome) const {
    const Integrals& initial = outcome.initial;
    const Integrals& final = outcome.final;
    add_integrals(job.report, "initial", initial);
    add_integrals(job.report, "final", final);
    // The energy itself may be near zero, as on a parabola, so the change is set against its parts.
    const double size = std::max(initial.kinetic, -initial.potential);
    const double drift = size == 0 ? 0 : std::abs(final.energy() - initial.energy()) / size;
    job.report.add("energy_drift", drift);
    job.report.say(fmt::format("energy    {:.10g} -> {:.10g}, a drift of {:.2g}", initial.energy(),
                               final.energy(), drift));
    const auto text_of = [](const auto& vector) {
      return fmt::format("({:.4g}, {:.4g}, {:.4g})", vector[0], vector[1], vector[2]);
    };
    job.report.say(
        fmt::format("momentum  {} -> {}", text_of(initial.momentum), text_of(final.momentum)));
    for (const std::string& path : {settings_.out, settings_.snapshots, settings_.animate}) {
      if (!path.empty()) job.report.say("wrote " + path);
    }
    if (drift > 0.05) {
      job.warn(fmt::format(
          "the energy drifted by {:.3g}%, so the orbits are not to be trusted; use a smaller {} "
          "or more --softening, and check --gravity",
          100 * drift, outcome.course.physics.method <= Method::leapfrog ? "--dt" : "--stride"));
    }
  }

  Settings settings_;
};

}  // namespace
}  // namespace starling::nbody

std::unique_ptr<starling::App> starling::make_nbody_app() {
  return std::make_unique<nbody::NbodyApp>();
}
