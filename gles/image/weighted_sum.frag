// A weighted sum of up to TAPS float32 texels, added to the sum of the passes before.
#include "shaders/float32.glsl"

uniform sampler2D image, earlier;
uniform float count;
uniform float has_earlier;
uniform vec4 taps[TAPS];  // The way to the texel, and two numbers that depend on the path.

#if HIGHP
// A tap's z is its weight. GPUs differ on infinities and NaN, so those are counted apart: NaN counts
// as both infinities.
float total = 0.0;
vec2 infinities = vec2(0.0);

void add(vec4 bytes, float weight) {
  if (f32_exponent(bytes) < 128.0) {
    total += weight * f32_decode(bytes);
  } else {
    float side = bytes.x + bytes.y + bytes.z > 128.0 ? 0.0 : weight * (127.5 - bytes.w);
    infinities += step(0.0, vec2(side, -side));
  }
}

void main() {
  for (int i = 0; i < TAPS; ++i) add(bytes_of(texture2D(image, at[0] + taps[i].xy)), taps[i].z);
  if (has_earlier > 0.0) add(bytes_of(texture2D(earlier, at[1])), 1.0);

  infinities += vec2(greaterThan(vec2(total, -total), vec2(3.4028234e38)));
  bvec2 signs = greaterThan(infinities, vec2(0.0));
  vec4 beyond = vec4(0.0, 0.0, all(signs) ? 192.0 : 128.0, signs.x ? 127.0 : 255.0);
  // f32_encode stops at 2^-126 and short of the largest floats. Its last byte counts powers of 4.
  float large = step(1e37, abs(total));
  vec4 finite = f32_encode(abs(total) < 1.1754944e-38 ? 0.0 : total * (1.0 - 0.75 * large));
  finite.w += large;
  gl_FragColor = color_of(any(signs) ? beyond : finite);
}

#else
// Texels of one weight are added up first and multiplied once. A tap's z is 0 for the first of
// them. Its w is 0 unless it is the last, and then 1 if no product came before, and otherwise 2.
uniform vec4 weights[TAPS];

void main() {
  vec4 total = vec4(0.0), alike = vec4(0.0);
  for (int i = 0; i < TAPS; ++i) {
    if (float(i) >= count) break;
    vec4 value = bytes_of(texture2D(image, at[0] + taps[i].xy));
    if (taps[i].z > 0.0) value = f32_add(alike, value);
    alike = value;
    if (taps[i].w > 0.0) {
      value = f32_mul(weights[i], alike);
      if (taps[i].w > 1.0) value = f32_add(total, value);
      total = value;
    }
  }
  if (has_earlier > 0.0) total = f32_add(total, bytes_of(texture2D(earlier, at[1])));
  gl_FragColor = color_of(total);
}
#endif
