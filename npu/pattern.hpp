#pragma once

#include <span>

#include <npu/chip.hpp>

namespace starling::npu {

/// The same walk with the fewest loops.
Pattern simplified(const Pattern& pattern);

/// One past the last byte that the pattern touches.
Index reach(const Pattern& pattern);

/// How much of a simplified pattern one of the gateway's buffer descriptors holds.
Index descriptor_bytes(const Pattern& pattern, const Gateway& gateway);

/// A place in a list of patterns, which starts again after the last.
class Walk {
 public:
  Walk() = default;
  explicit Walk(std::span<const Pattern> patterns) : patterns_(patterns) { enter(0); }

  /// Moves on by `bytes`, and calls `visit(offset, length)` for each contiguous piece on the way.
  template <class Visit>
  void advance(Index bytes, Visit visit) {
    while (bytes > 0) {
      const Index run = patterns_[pattern_].run;
      const Index length = std::min(bytes, run - within_);
      visit(offset_ + within_, static_cast<std::size_t>(length));
      bytes -= length;
      within_ += length;
      if (within_ == run) next_run();
    }
  }

 private:
  void enter(std::size_t pattern) {
    pattern_ = pattern;
    offset_ = patterns_[pattern].offset;
    counters_.assign(patterns_[pattern].loops.size(), 0);
  }

  void next_run() {
    within_ = 0;
    for (std::size_t level = counters_.size(); level-- > 0;) {
      const auto [count, stride] = patterns_[pattern_].loops[level];
      if (++counters_[level] < count) {
        offset_ += stride;
        return;
      }
      counters_[level] = 0;
      offset_ -= (count - 1) * stride;
    }
    enter(pattern_ + 1 < patterns_.size() ? pattern_ + 1 : 0);
  }

  std::span<const Pattern> patterns_;
  std::size_t pattern_ = 0;
  std::vector<Index> counters_;
  Index offset_ = 0;
  Index within_ = 0;
};

}  // namespace starling::npu
