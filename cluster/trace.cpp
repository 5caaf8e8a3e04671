#include "cluster/trace.hpp"

#include <fmt/core.h>

#include <atomic>
#include <cmath>
#include <mutex>
#include <optional>

#include <starling/timeline.hpp>

#include "cluster/events.hpp"
#include "cluster/session.hpp"

namespace starling {
namespace {

// Some 30 MB of a rank's memory, and as much of the file.
constexpr Index most_spans = 300'000;
constexpr int format_version = 1;

struct Recording {
  std::mutex mutex;
  double origin = 0;
  std::vector<Track> tracks;
  Index spans = 0;
  std::optional<Listener> listener;
};

std::atomic<bool> is_tracing = false;

Recording& recording() {
  static Recording only;
  return only;
}

Track& track_named(Recording& trace, std::string_view name) {
  const auto track = std::ranges::find(trace.tracks, name, &Track::name);
  return track != trace.tracks.end() ? *track : trace.tracks.emplace_back(Track{std::string(name)});
}

void record(const JobEvent& event) {
  const auto* spent = std::get_if<TimeSpent>(&event);
  if (spent == nullptr) return;
  Recording& trace = recording();
  const std::scoped_lock lock(trace.mutex);
  const double began = std::max(spent->began, trace.origin);
  if (spent->ended <= began || ++trace.spans > most_spans) return;
  track_named(trace, spent->track)
      .spans.push_back(
          {std::string(spent->label), (began - trace.origin) * 1e6, (spent->ended - began) * 1e6});
}

std::string events_of(const std::vector<Track>& tracks, int rank, JsonQuoter quote) {
  std::string text;
  // Perfetto takes 0 for the kernel's idle task, and a thread's number to be unique in the file.
  const int process = (rank + 1) * 100'000;
  const auto describe = [&](int thread, std::string_view kind, const std::string& name) {
    text += fmt::format(R"({{"ph":"M","pid":{},"tid":{},"name":"{}","args":{{"name":{}}}}})",
                        process, thread, kind, quote(name));
  };
  describe(process, "process_name",
           fmt::format("rank {}{}", rank, simulated() != nullptr ? " (simulated)" : ""));
  for (int thread = process; const Track& track : tracks) {
    text += ",\n";
    describe(thread, "thread_name", track.name);
    for (const auto& [label, start_us, duration_us] : track.spans) {
      // Ends are rounded rather than lengths, so that spans which touch do not come to overlap.
      const double start = std::round(start_us * 1e3) / 1e3;
      const double end = std::round((start_us + duration_us) * 1e3) / 1e3;
      text += ",\n";
      text += fmt::format(R"({{"ph":"X","pid":{},"tid":{},"name":{},"ts":{:.3f},"dur":{:.3f}}})",
                          process, thread, quote(label), start, end - start);
    }
    ++thread;
  }
  return text;
}

}  // namespace

void start_trace(const World& world) {
  world.barrier();
  Recording& trace = recording();
  trace.origin = seconds_now();
  trace.tracks.clear();
  trace.spans = 0;
  track_named(trace, "main");
  trace.listener.emplace(record);
  is_tracing = true;
}

bool tracing() {
  return is_tracing;
}

void add_to_trace(Track track) {
  if (!is_tracing) return;
  Recording& trace = recording();
  const std::scoped_lock lock(trace.mutex);
  trace.tracks.push_back(std::move(track));
}

void stop_trace() {
  is_tracing = false;
  recording().listener.reset();
}

Index write_trace(const World& world, OutputFile* file, JsonQuoter quote) {
  stop_trace();
  const Recording& trace = recording();
  const std::string events = events_of(trace.tracks, world.rank(), quote);
  if (world.is_root()) {
    file->write(
        fmt::format(R"({{"otherData":{{"starling_trace":{}}},"traceEvents":[)", format_version));
    file->write(events);
    // One rank at a time, so that rank 0 holds no more than that.
    for (int rank = 1; rank < world.size(); ++rank) {
      file->write(",\n");
      file->write(world.receive<std::byte>(rank));
    }
    file->write("]}\n");
    file->commit();
  } else {
    world.send(events, 0);
  }
  return world.sum(std::max<Index>(0, trace.spans - most_spans));
}

}  // namespace starling
