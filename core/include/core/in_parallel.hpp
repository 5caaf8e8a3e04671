#pragma once

#include <omp.h>

#include <atomic>
#include <exception>

#include <starling/view.hpp>

namespace starling {

/// Runs `body(item, thread)` for each item. Rethrows the failure of the first item that has one, so
/// that the message does not depend on the threads.
template <class Body>
void in_parallel(Index items, Body body, bool use_threads = true) {
  std::exception_ptr failure;
  std::atomic<Index> failed_item = items;
#pragma omp parallel for schedule(dynamic) if (items > 1 && use_threads)
  for (Index item = 0; item < items; ++item) {
    try {
      if (item < failed_item) body(item, omp_get_thread_num());
    } catch (...) {
#pragma omp critical(first_failure)
      if (item < failed_item) {
        failed_item = item;
        failure = std::current_exception();
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace starling
