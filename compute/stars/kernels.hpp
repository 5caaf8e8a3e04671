#pragma once

#include <starling/operations/stars.hpp>

namespace starling::cpu {
void run(const MeanThreshold& operation);
void run(const MatchedFilter& operation);
}  // namespace starling::cpu

namespace starling::naive {
void run(const MeanThreshold& operation);
void run(const MatchedFilter& operation);
}  // namespace starling::naive
