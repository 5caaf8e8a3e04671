#pragma once

// What a graph or a device may ask for, whether it comes from a file or from code.

#include <starling/view.hpp>

namespace starling::npu {

constexpr Index most_bytes = Index{1} << 50;
constexpr Index most_block_bytes = Index{1} << 30;
constexpr Index most_firings = Index{1} << 40;
constexpr Index most_depth = 1024;
/// In a trace.
constexpr Index most_spans = 200'000;

}  // namespace starling::npu
