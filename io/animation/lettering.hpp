#pragma once

#include <cstdint>

#include <starling/view.hpp>

/// Draws a line of ASCII text in white from the left edge of `coverage`, as tall as fits it. It
/// lives in a module, as OpenCV's fonts draw it.
extern "C" void starling_draw_letters(const char* text,
                                      const starling::View<std::uint8_t>& coverage);
