#pragma once

#include <cmath>

#include <starling/operations/stars.hpp>

namespace starling::naive {

inline void run(const MeanThreshold& operation) {
  const auto& [image, mask, block, offset] = operation;
  for (Index y = 0; y < mask.rows(); ++y) {
    for (Index x = 0; x < mask.columns(); ++x) {
      double sum = 0;
      for (Index row = y; row < y + block; ++row) {
        for (Index column = x; column < x + block; ++column) sum += image(row, column);
      }
      const double mean = std::round(sum / (block * block));
      mask(y, x) = image(y + block / 2, x + block / 2) > mean - offset ? 255 : 0;
    }
  }
}

inline void run(const MatchedFilter& operation) {
  const auto& [image, filtered, taps] = operation;
  const Index radius = std::ssize(taps) - 1;
  const auto tap = [&](Index offset) -> double {
    return operation.taps[narrow<std::size_t>(std::abs(offset))];
  };
  for (Index y = 0; y < filtered.rows(); ++y) {
    for (Index x = 0; x < filtered.columns(); ++x) {
      double sum = 0;
      for (Index dy = -radius; dy <= radius; ++dy) {
        for (Index dx = -radius; dx <= radius; ++dx) {
          sum += tap(dy) * tap(dx) * image(y + radius + dy, x + radius + dx);
        }
      }
      filtered(y, x) = static_cast<float>(sum);
    }
  }
}

}  // namespace starling::naive
