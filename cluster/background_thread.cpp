#include "background_thread.hpp"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <utility>

namespace starling {
namespace {

thread_local BackgroundThread* current = nullptr;

/// Asks for the shortest time slice, at the same priority. Since Linux 6.12, that is what lets a
/// waking thread displace a busy one at once; earlier kernels ignore the request.
void ask_for_short_slices() {
  struct {  // The kernel's sched_attr, which the C library does not declare.
    std::uint32_t size = sizeof *this;
    std::uint32_t policy = SCHED_OTHER;
    std::uint64_t flags = 0;
    std::int32_t nice = getpriority(PRIO_PROCESS, 0);
    std::uint32_t priority = 0;
    std::uint64_t slice_nanoseconds = 100'000;
    std::uint64_t deadline = 0;
    std::uint64_t period = 0;
  } attributes;
  if (sched_getscheduler(0) == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

BackgroundThread::BackgroundThread()
    : thread_([this](const std::stop_token& stop) { serve(stop); }) {}

void BackgroundThread::start(const std::function<void()>& task) {
  {
    const std::scoped_lock lock(mutex_);
    task_ = &task;
    awaited_ = false;
  }
  changed_.notify_all();
}

void BackgroundThread::finish() {
  std::unique_lock lock(mutex_);
  awaited_ = true;
  const auto* not_begun = std::exchange(task_, nullptr);
  lock.unlock();
  if (not_begun != nullptr) return (*not_begun)();
  changed_.notify_all();
  lock.lock();
  changed_.wait(lock, [&] { return !running_; });
}

bool BackgroundThread::is_beside_computation() {
  return current != nullptr && !current->awaited_;
}

void BackgroundThread::rest(std::chrono::microseconds longest) {
  std::unique_lock lock(current->mutex_);
  current->changed_.wait_for(lock, longest, [] { return current->awaited_.load(); });
}

void BackgroundThread::serve(const std::stop_token& stop) {
  current = this;
  ask_for_short_slices();
  const std::stop_callback wake(stop, [&] {
    const std::scoped_lock lock(mutex_);
    changed_.notify_all();
  });
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return task_ != nullptr || stop.stop_requested(); });
    if (task_ == nullptr) return;
    const auto* task = std::exchange(task_, nullptr);
    running_ = true;
    lock.unlock();
    (*task)();
    lock.lock();
    running_ = false;
    lock.unlock();
    changed_.notify_all();
  }
}

}  // namespace starling
