#pragma once

#include <cstdint>
#include <cstring>
#include <span>

#include <starling/half.hpp>

namespace starling {

/// Reads floats of 2, 4 or 8 bytes, whichever fill `values`. `is_brain` tells bfloat16 from half.
inline void widen_floats(std::span<const std::byte> bytes, bool is_brain, std::span<float> values) {
  const auto read_as = [&](auto stored, auto widen) {
    for (std::size_t at = 0; at < values.size(); ++at) {
      std::memcpy(&stored, &bytes[at * sizeof stored], sizeof stored);
      values[at] = widen(stored);
    }
  };
  const auto rounded = [](auto value) { return static_cast<float>(value); };
  if (bytes.size() == 8 * values.size()) return read_as(double(), rounded);
  if (bytes.size() == 4 * values.size()) return read_as(float(), rounded);
  read_as(std::uint16_t(), is_brain ? from_brain_float : from_half);
}

}  // namespace starling
