#include "simulation/clock.hpp"

#include <simgrid/actor.h>
#include <simgrid/engine.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>

#include "cluster/session.hpp"
#include "thread_timeline.hpp"

namespace starling {
namespace {

double processor_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

/// Reading the processor's time takes some too, which is not the app's.
double reading_seconds() {
  double least = 1;
  for (int trial = 0; trial < 20; ++trial) {
    const double before = processor_seconds();
    least = std::min(least, processor_seconds() - before);
  }
  return least;
}

/// How many times longer a simulated core takes than a real one. `starling simulate` sets it.
double slowdown() {
  const char* text = std::getenv("STARLING_SLOWDOWN");
  return text != nullptr ? std::strtod(text, nullptr) : 1;
}

struct PlayedThread {
  double time = 0;
  double scale = slowdown();
  Timeline timeline{.since = 0};
};

// SimGrid gives every rank its own copy of these.
PlayedThread main_thread;
PlayedThread background_thread;
PlayedThread* playing = &main_thread;
double counted_until = 0;
const double cost_of_reading = reading_seconds();

}  // namespace

std::optional<double> simulated_slowdown() {
  return slowdown();
}

double seconds_now() {
  const double used = processor_seconds();
  const double worked = counted_until > 0 ? used - counted_until - cost_of_reading : 0;
  playing->time += std::max(worked, 0.0) * playing->scale;
  counted_until = used;
  return playing->time;
}

Timeline& this_thread_timeline() {
  return playing->timeline;
}

namespace simulation {

void use_cores(int cores) {
  main_thread.scale = slowdown() / cores;
}

void play(Thread thread) {
  seconds_now();
  playing = thread == Thread::main ? &main_thread : &background_thread;
}

void idle_until(double time) {
  playing->time = std::max(seconds_now(), time);
}

void off_the_clock(const std::function<void()>& work) {
  seconds_now();
  work();
  counted_until = processor_seconds();
}

void Synchronizer::lock() {
  const double ahead = seconds_now() - simgrid_get_clock();
  // SimGrid refuses a sleep that its clock cannot resolve.
  if (ahead > 1e-8) sg_actor_sleep_for(ahead);
}

void Synchronizer::unlock() {
  playing->time = std::max(playing->time, simgrid_get_clock());
  counted_until = processor_seconds();
}

}  // namespace simulation
}  // namespace starling
