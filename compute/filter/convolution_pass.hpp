#pragma once

#include "compute/convolution_plan.hpp"

namespace starling {

/// A place among the lines, and its weight in each of two neighbouring rows of the result.
template <class Lane>
struct Term {
  int offset = 0;
  Lane upper = 0;
  Lane lower = 0;
};

/// The taps of one pass, arranged to give two rows at once from lines `stride` lanes apart. Where
/// the taps fill a rectangle, one load serves both rows. Either way, each row adds its taps in the
/// kernel's own order, so a sum does not depend on which of the two rows it falls in.
template <class Lane>
struct Pass {
  Pass(std::span<const Tap> taps, int channels, Index stride, Lane first_value)
      : start(first_value) {
    if (taps.empty()) return;
    const auto offset = [&](const Tap& tap, int down) {
      return narrow<int>((tap.row + down) * stride + tap.column * channels);
    };
    const auto weight = [](const Tap& tap) {
      return static_cast<Lane>(
          static_cast<std::conditional_t<std::integral<Lane>, int, float>>(tap.weight));
    };
    const auto across =
        static_cast<std::size_t>(std::ranges::count(taps, taps.front().row, &Tap::row));
    const auto lies_below = [](const Tap& upper, const Tap& lower) {
      return lower.row == upper.row + 1 && lower.column == upper.column;
    };
    const bool rectangle =
        std::ranges::equal(taps.first(taps.size() - across), taps.subspan(across), lies_below);
    const std::size_t unshared = rectangle ? across : taps.size();
    for (const Tap& tap : taps.first(unshared))
      upper_only.push_back({offset(tap, 0), weight(tap), 0});
    for (std::size_t k = unshared; k < taps.size(); ++k)
      both.push_back({offset(taps[k], 0), weight(taps[k]), weight(taps[k - across])});
    for (const Tap& tap : taps.last(unshared))
      lower_only.push_back({offset(tap, 1), 0, weight(tap)});
  }

  /// Moves every term `step` lanes on around a ring of `size`.
  void turn(Index step, Index size) {
    const int on = static_cast<int>(step);
    const int back = static_cast<int>(size - step);
    for (auto* terms : {&upper_only, &both, &lower_only}) {
      for (Term<Lane>& term : *terms) term.offset += term.offset < back ? on : -back;
    }
  }

  Lane start;
  std::vector<Term<Lane>> upper_only;
  std::vector<Term<Lane>> both;
  std::vector<Term<Lane>> lower_only;
};

}  // namespace starling
