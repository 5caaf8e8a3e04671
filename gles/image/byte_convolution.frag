// Four samples of a convolution by whole weights. The taps come in GROUPS of nine, and the sizes of
// a group's weights add up to at most 127: times a nibble, and with the carries, that is below 2048.
#include "image/lanes.glsl"

uniform sampler2D image;
uniform sampler2D results;      // The sample for each sum, 256 sums to a row.
uniform vec3 taps[9 * GROUPS];  // The way to the texel, and its weight.
uniform vec2 row_of_sum;        // What to add to a sum's top limb, and then the height of a row.

void main() {
  // The sum is 16 (low + middle) + 256 top, and only `low` has a fraction.
  vec4 low = vec4(0.0), middle = vec4(0.0), top = vec4(0.0);
  vec2 corner = at[0];
  for (int group = 0; group < 9 * GROUPS; group += 9) {
    for (int i = 0; i < 9; ++i) {
      vec4 sixteenths = bytes_at(image, corner + taps[group + i].xy) * (1.0 / 16.0);
      low += taps[group + i].z * fract(sixteenths);
      middle += taps[group + i].z * floor(sixteenths);
    }
    middle = (middle + floor(low)) * (1.0 / 16.0);
    low = fract(low);
    top += floor(middle);
    middle = fract(middle) * 16.0;
  }
  vec4 x = (low + middle) * (1.0 / 16.0) + 1.0 / 512.0;
  vec4 y = (top + row_of_sum.x) * row_of_sum.y;
  gl_FragColor = vec4(texture2D(results, vec2(x.x, y.x)).x, texture2D(results, vec2(x.y, y.y)).x,
                      texture2D(results, vec2(x.z, y.z)).x, texture2D(results, vec2(x.w, y.w)).x);
}
