#pragma once

#include <cstddef>
#include <exception>

namespace starling::stars {

/// Calls `body` for each index on the rank's threads, and throws what one of the calls threw.
template <class Body>
void in_parallel(std::size_t count, Body body) {
  std::exception_ptr failure;
#pragma omp parallel for schedule(dynamic) if (count > 1)
  for (std::size_t index = 0; index < count; ++index) {
    try {
      body(index);
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace starling::stars
