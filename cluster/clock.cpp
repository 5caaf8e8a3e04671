#include <chrono>

#include "cluster/session.hpp"
#include "thread_timeline.hpp"

namespace starling {

std::optional<double> simulated_slowdown() {
  return std::nullopt;
}

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Timeline& this_thread_timeline() {
  thread_local Timeline timeline;
  return timeline;
}

}  // namespace starling
