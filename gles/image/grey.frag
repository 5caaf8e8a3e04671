// OpenCV's grey of four pixels: (9798 r + 19235 g + 3735 b + 16384) / 32768, rounded down. The
// weights are written in base 4 with digits from -2 to 2, and taken from the lowest digit up, so that
// the bits which the division drops are dropped on the way. No limb then passes 1500.
#include "image/lanes.glsl"
#include "image/pixels.glsl"

uniform float upper;  // 1 for the high byte of a 16-bit grey.

vec4 low = vec4(0.0), high = vec4(0.0);

void shift_down(float factor) {
  low = floor(low * factor) + fract(high * factor) * 256.0;
  high = floor(high * factor);
}

#if CHANNELS >= 3
void add_digits(float r, float g, float b) {
  shift_down(0.25);
  low += r * BYTE_OF(0, 0) + g * BYTE_OF(1, 0) + b * BYTE_OF(2, 0);
#if BYTES == 2
  high += r * BYTE_OF(0, 1) + g * BYTE_OF(1, 1) + b * BYTE_OF(2, 1);
#endif
}
#endif

void main() {
  read_pixels();
#if CHANNELS >= 3
  add_digits(2.0, -1.0, -1.0);
  add_digits(1.0, 1.0, -2.0);
  add_digits(0.0, 2.0, -2.0);
  add_digits(1.0, 0.0, -1.0);
  add_digits(2.0, -1.0, -1.0);
  add_digits(1.0, -1.0, 0.0);
  add_digits(2.0, 1.0, 1.0);
  add_digits(0.0, 1.0, 0.0);
  low += 1.0;
  shift_down(0.5);
#else
  low = BYTE_OF(0, 0);
  high = BYTE_OF(0, BYTES - 1);
#endif
#if BYTES == 2
  carry(low, high);
  if (upper > 0.0) low = high;
#endif
  gl_FragColor = color_of(low);
}
