#include "cluster/timeline.hpp"

#include <chrono>

#include "cluster/trace.hpp"

namespace starling {
namespace {

struct Timeline {
  PhaseSeconds seconds{};
  Phase phase = Phase::compute;
  double since = seconds_now();

  void enter(Phase next) {
    const double now = seconds_now();
    seconds.at(static_cast<std::size_t>(phase)) += now - since;
    trace_span(phase_names.at(static_cast<std::size_t>(phase)), since, now);
    phase = next;
    since = now;
  }
};

thread_local Timeline timeline;

}  // namespace

PhaseScope::PhaseScope(Phase phase) : outermost_(timeline.phase == Phase::compute) {
  if (outermost_) timeline.enter(phase);
}

PhaseScope::~PhaseScope() {
  if (outermost_) timeline.enter(Phase::compute);
}

void start_timeline() {
  timeline = {};
}

PhaseSeconds phase_seconds() {
  timeline.enter(timeline.phase);
  return timeline.seconds;
}

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace starling
