// Which of four pixels have a hue in either range, as four bits.
#include "image/pixels.glsl"

uniform vec4 ranges;  // Two pairs of a first hue and the number of hues after it.

// 85 n / d rounded down, for 0 <= n <= d < 256. The estimate is within a half, so the sign of its
// remainder settles it. That is found a nibble at a time, to stay below 2048.
vec4 share_of(vec4 n, vec4 d) {
  vec4 nearest = floor(85.0 * n / d + 0.5);
  n *= 1.0 / 16.0;
  d *= 1.0 / 16.0;
  vec4 upper = 85.0 * floor(n) - nearest * floor(d);
  vec4 lower = nearest * fract(d) - 85.0 * fract(n);
  return nearest - vec4(lessThan(upper, lower));
}

vec4 is_within(vec4 hue, vec2 range) {
  return vec4(lessThanEqual(mod(hue - range.x, 256.0), vec4(range.y)));
}

void main() {
  read_pixels();
  vec4 r = BYTE_OF(0, 0), g = BYTE_OF(1, 0), b = BYTE_OF(2, 0);
  vec4 most = max(max(r, g), b);
  vec4 chroma = max(most - min(min(r, g), b), 1.0);
  vec4 not_red = vec4(lessThan(r, most));
  vec4 blue = not_red * vec4(lessThan(g, most));
  vec4 lean = (g - b) + not_red * (2.0 * b - r - g) + blue * (2.0 * r - g - b);
  vec4 twice = 170.0 * (not_red + blue) + sign(lean) * share_of(abs(lean), chroma);
  vec4 hue = ceil(twice * 0.5);
  vec4 kept = max(is_within(hue, ranges.xy), is_within(hue, ranges.zw));
  gl_FragColor = color_of(vec4(dot(kept, vec4(1.0, 2.0, 4.0, 8.0))));
}
