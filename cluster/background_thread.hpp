#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

namespace starling {

/// One long-lived thread that runs one task at a time. It sleeps between tasks, which lets the
/// scheduler run it promptly on a core that is busy computing.
class BackgroundThread {
 public:
  BackgroundThread();

  std::future<void> start(const std::function<void()>& task);
  bool is_current() const { return std::this_thread::get_id() == thread_.get_id(); }

 private:
  void serve(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any task_ready_;
  std::packaged_task<void()> task_;
  std::jthread thread_;
};

}  // namespace starling
