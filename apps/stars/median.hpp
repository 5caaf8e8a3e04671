#pragma once

#include <algorithm>
#include <vector>

namespace starling::stars {

/// The upper median, or 0 of no values.
inline float median(std::vector<float> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace starling::stars
