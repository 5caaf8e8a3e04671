// The exact dot product of a run of digits from a line of A with one from a line of B. A texel
// holds four digits, each raised by half the base. A line's texels are dealt to two textures in
// turn, so that one coordinate serves two reads.
uniform sampler2D a_even, a_odd, b_even, b_odd;
uniform vec3 walk;    // The first texel's centre in A and in B, and the end in A.
uniform vec2 stride;  // A texel's width, and 0.

#if HIGHP
#include "shaders/float32_highp.glsl"
vec4 digits_of(vec4 color) { return bytes_of(color) - 128.0; }
#else
// A small byte over 255 is a little more than that byte over 256.
vec4 digits_of(vec4 color) { return floor(color * 256.0) - 16.0; }
#endif

void add_products(inout vec4 sums, inout vec2 in_a, inout vec2 in_b) {
  for (int texel = 0; texel < 2; ++texel) {
    sums += digits_of(texture2D(a_even, in_a)) * digits_of(texture2D(b_even, in_b));
    sums += digits_of(texture2D(a_odd, in_a)) * digits_of(texture2D(b_odd, in_b));
    in_a += stride;
    in_b += stride;
  }
}

void main() {
  vec2 in_a = vec2(walk.x, at[0].y);
  vec2 in_b = vec2(walk.y, at[0].x);
  vec4 low = vec4(0.0);
  vec4 high = vec4(0.0);
  while (in_a.x < walk.z) {
    add_products(low, in_a, in_b);
    // Never taken. It keeps the Mali's compiler from holding more places than it has registers.
    if (in_a.x < 0.0) break;
    add_products(low, in_a, in_b);
#if !HIGHP
    // A product lies in [-240, 256]. With `low` in (-128, 0], eight more stay within 2048.
    vec4 carry = floor(low * (-1.0 / 128.0));
    low += carry * 128.0;
    high -= carry;
#endif
  }
#if HIGHP
  gl_FragColor = color_of(f32_encode(dot(low, vec4(1.0))));
#else
  // The sum is 8192 (w - 128) + 128 z - y - x.
  vec4 top = floor(high * (1.0 / 64.0));
  gl_FragColor = color_of(vec4(-low.xy - low.zw, dot(high - top * 64.0, vec4(1.0)),
                               dot(top, vec4(1.0)) + 128.0));
#endif
}
