#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include <starling/work_queue.hpp>

namespace starling {

constexpr Index no_more_work = -1;

/// A task with its packed bytes, or with its result.
struct Parcel {
  Task task;
  Bytes bytes;
};

/// Where a rank's computing thread and its background thread leave parcels for each other.
class Desk {
 public:
  Desk();
  Desk(const Desk&) = delete;
  Desk& operator=(const Desk&) = delete;
  ~Desk();

  /// The computing thread's whole part.
  void work_through(const WorkQueue& queue);

  void put_task(Parcel parcel);
  /// Waits a moment for a result.
  std::optional<Parcel> take_result(bool is_sending);
  /// Sends the computing thread home, with or without its remaining tasks.
  void close();

 private:
  /// Messages move only while the background thread is awake, but each waking costs the
  /// computation time. A few times a task is enough to have the next one there.
  static double seconds_to_rest(std::optional<double> idle_for, double last_task, bool is_sending) {
    return std::clamp(idle_for ? *idle_for / 8 : last_task / 3, 50e-6, is_sending ? 250e-6 : 3e-3);
  }

  struct Contents;
  std::unique_ptr<Contents> contents_;
};

}  // namespace starling
