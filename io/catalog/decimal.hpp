#pragma once

#include <fmt/compile.h>

#include <cmath>
#include <cstdint>

namespace starling {

/// No number that the functions below write is longer.
constexpr std::size_t longest_number = 24;

/// Writes the shortest text that reads back as `value`, and returns its end.
template <class Real>
char* put_exact(char* text, Real value) {
  return fmt::format_to(text, FMT_COMPILE("{}"), value);
}

/// Writes `value` rounded to `Places` decimals, and returns the end. It goes through integers,
/// which is ten times as fast as fmt's exact "{:.3f}": a mosaic has millions of stars.
template <int Places>
char* put_fixed(char* text, double value) {
  constexpr std::uint32_t scale = [] {
    std::uint32_t power = 1;
    for (int place = 0; place < Places; ++place) power *= 10;
    return power;
  }();
  const double size = std::abs(value);
  if (!(size < 1e9)) return put_exact(text, value);

  auto whole = static_cast<std::uint32_t>(size);
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): the value is never negative
  auto fraction = static_cast<std::uint32_t>((size - whole) * scale + 0.5);
  whole += fraction / scale;
  fraction %= scale;
  if (value < 0 && (whole != 0 || fraction != 0)) *text++ = '-';
  text = put_exact(text, whole);
  *text = '.';
  for (int place = Places; place > 0; --place, fraction /= 10) {
    text[place] = static_cast<char>('0' + fraction % 10);
  }
  return text + Places + 1;
}

}  // namespace starling
