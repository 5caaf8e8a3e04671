#pragma once

#include <omp.h>

#include <exception>

#include <starling/device.hpp>

namespace starling::stars {

/// Calls `body(index, thread)` for each index, on as many of the rank's threads as may use the
/// device at once, and throws what one of the calls threw.
template <class Body>
void in_parallel(std::size_t count, const Device& device, Body body) {
  std::exception_ptr failure;
#pragma omp parallel for schedule(dynamic) if (count > 1 && device.concurrent())
  for (std::size_t index = 0; index < count; ++index) {
    try {
      body(index, omp_get_thread_num());
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace starling::stars
