#include "background_thread.hpp"

namespace starling {

BackgroundThread::BackgroundThread()
    : thread_([this](const std::stop_token& stop) { serve(stop); }) {}

std::future<void> BackgroundThread::start(const std::function<void()>& task) {
  std::unique_lock lock(mutex_);
  task_ = std::packaged_task<void()>(task);
  auto done = task_.get_future();
  lock.unlock();
  task_ready_.notify_one();
  return done;
}

void BackgroundThread::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (task_ready_.wait(lock, stop, [&] { return task_.valid(); })) {
    auto task = std::move(task_);
    lock.unlock();
    task();
    lock.lock();
  }
}

}  // namespace starling
