#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace starling {

/// One long-lived thread that runs one task at a time. It sleeps between tasks, which lets the
/// scheduler run it promptly on a core that is busy computing.
class BackgroundThread {
 public:
  BackgroundThread();

  /// `task` must not throw, and must live until `finish` returns.
  void start(const std::function<void()>& task);
  /// Returns when the task is done. A task that has not begun yet runs on the calling thread.
  void finish();

  /// Whether the caller is a task on such a thread that nobody is waiting for in `finish`: one that
  /// takes its time from a computation.
  static bool is_beside_computation();
  /// For such a task: sleeps, but no longer once somebody waits in `finish`.
  static void rest(std::chrono::microseconds longest);

 private:
  void serve(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void()>* task_ = nullptr;
  bool running_ = false;
  std::atomic<bool> awaited_ = false;
  std::jthread thread_;
};

}  // namespace starling
