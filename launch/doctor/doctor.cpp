#include <fmt/core.h>
#include <unistd.h>

#include <set>
#include <sstream>

#include <starling/timeline.hpp>

#include "launch/attempt.hpp"
#include "launch/doctor/diagnosis.hpp"
#include "launch/launch.hpp"
#include "launch/slurm.hpp"

namespace starling::launch {
namespace {

constexpr double seconds_to_examine = 40;

/// One visit to all the nodes.
class Rounds {
 public:
  Rounds(const std::vector<HostEntry>& hosts, const NetworkOptions& options)
      : interface_(options.interface), crew_(hosts, options.patience, output_.get()) {}

  std::vector<Chart> make(Progress& progress) {
    crew_.assemble();
    for (Node& node : crew_.nodes()) {
      charts_[&node] = {.host = node.name(),
                        .is_head = node.is_head,
                        .version = node.version(),
                        .identity = node.identity,
                        .error = node.trouble};
    }
    examine();
    // One at a time: together they would share the head's link, and one could hang them all.
    progress.start("measuring links", std::ssize(crew_.nodes()));
    for (Node& node : crew_.nodes()) {
      if (!charts_[&node].error && !charts_[&crew_.head()].error) probe(node);
      progress.advance();
    }
    std::vector<Chart> charts;
    for (Node& node : crew_.nodes()) {
      Chart& chart = charts_[&node];
      chart.warnings = diagnose(chart, charts_[&crew_.head()]);
      if (!chart.error || chart.error->kind != "duplicate") charts.push_back(chart);
    }
    return charts;
  }

 private:
  void examine() {
    std::set<const Node*> awaited;
    for (Node& node : crew_.nodes()) {
      if (!node.identity) continue;
      node.send(message(Verb::examine));
      awaited.insert(&node);
    }
    for (const double start = crew_.now();
         !awaited.empty() && crew_.now() - start < seconds_to_examine;) {
      const std::optional<Event> event = crew_.next_or_throw();
      if (!event) continue;
      if (event->message.verb == Verb::health) {
        charts_[event->node].health = parse_health(event->message.reader().get_string());
      }
      awaited.erase(event->node);
    }
  }

  /// Runs a real job on the head and this node.
  void probe(Node& node) {
    Chart& chart = charts_[&node];
    const Program program{
        .arguments = {"--role", "probe"}, .is_starling = true, .is_app = true, .mpi = own_mpi()};
    const std::vector<Member> members = enlist(crew_, {&node}, program, interface_);
    if (members.back().node != &node) {
      chart.error = node.trouble;
      return;
    }
    if (!node.is_head) {
      charts_[&crew_.head()].interface = members[0].seat.interface;
      chart.interface = members[1].seat.interface;
    }
    if (ftruncate(output_.get(), 0) != 0) fail_to("reuse a temporary file");
    const Outcome outcome = run_attempt(crew_, members, program, 4 * crew_.patience());
    if (outcome.signal != 0) throw Interrupted{outcome.signal};
    if (outcome.status != 0) {
      const std::string cause =
          outcome.fault.empty() ? fmt::format("status {}", outcome.status) : outcome.fault;
      chart.error = {"mpi_job", fmt::format("a small MPI job fails on it ({})", cause),
                     node.is_head
                         ? "see mpirun's messages, and undo your own MPI settings"
                         : "see mpirun's messages; no firewall may stand between the nodes"};
    } else if (LinkSpeed speed;
               std::istringstream(contents_of(output_)) >> speed.latency_us >> speed.mbit) {
      chart.link = speed;
    }
  }

  std::string interface_;
  Descriptor output_ = scratch_file();
  Crew crew_;
  std::map<const Node*, Chart> charts_;
};

class Doctor final : public App {
 public:
  Description describe() const override {
    return {
        .name = "doctor",
        .summary = "Say what is wrong with this machine or a cluster's nodes, and how to fix it",
        .example = "starling doctor --hosts /etc/starling/hosts",
        .computes = false};
  }

  void declare(Options& options) override {
    network_.declare(options, "a Slurm job's nodes, or this machine alone");
    options.add_flag("json", json_, "Print one JSON object and nothing else");
  }

  void run(Job& job) override {
    require_no_launcher("doctor");
    const double started = seconds_now();
    std::vector<Chart> charts;
    try {
      const bool alone = network_.hosts.empty() && !is_in_allocation();
      charts = Rounds(alone ? std::vector<HostEntry>() : network_.read_hosts(), network_)
                   .make(job.progress);
    } catch (const Interrupted& request) {
      std::exit(128 + request.signal);
    }
    clear_progress_bar();
    print_now(json_ ? charts_as_json(charts, seconds_now() - started) : charts_as_text(charts));
    // A report comes with either status, which the driver's own cannot.
    std::exit(
        std::ranges::any_of(charts, [](const Chart& chart) { return chart.error.has_value(); })
            ? 1
            : 0);
  }

 private:
  NetworkOptions network_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<App> make_doctor_app() {
  return std::make_unique<Doctor>();
}

}  // namespace starling::launch
