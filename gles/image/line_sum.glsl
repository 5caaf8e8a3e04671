// Adds up a line of texels of 16-bit sums. Seven bytes and what the last carry left stay below 2048,
// so the line is taken in sevens, and then one by one.
#include "image/lanes.glsl"

uniform sampler2D sums_low, sums_high;
uniform vec4 line;  // The way to the next texel, and the counts of sevens and of ones.

// ES 2.0 wants a constant bound. This one is never reached, and is too large to be unrolled.
const float most_turns = 64.0;

void add_texel(inout vec2 place, inout vec4 low, inout vec4 middle) {
  low += bytes_at(sums_low, place);
  middle += bytes_at(sums_high, place);
  place += line.xy;
}

// The limbs are bytes before and after, except for `top`.
void add_line(vec2 place, inout vec4 low, inout vec4 middle, inout vec4 top) {
  for (float turn = 0.0; turn < most_turns; ++turn) {
    if (turn >= line.z) break;
    for (int i = 0; i < 7; ++i) add_texel(place, low, middle);
    carry(low, middle);
    carry(middle, top);
  }
  for (float turn = 0.0; turn < most_turns; ++turn) {
    if (turn >= line.w) break;
    add_texel(place, low, middle);
  }
  carry(low, middle);
  carry(middle, top);
}
