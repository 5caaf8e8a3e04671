// The dot product of a line of `a` with a line of `b`, on a GPU with 32-bit floats. A texel is a
// 24-bit significand, and 128 plus or minus an exponent, by the sign. A group is sixteen texels.
uniform sampler2D a;
uniform sampler2D b;
uniform float width;  // Of a texel.
uniform float groups;

#include "shaders/float32_highp.glsl"

float term(float texel) {
  const vec3 places = vec3(1.0, 256.0, 65536.0);
  vec4 left = bytes_of(texture2D(a, vec2(texel * width, at[0].y)));
  vec4 right = bytes_of(texture2D(b, vec2(texel * width, at[0].x)));
  vec2 exponents = vec2(left.w, right.w) - 128.0;
  float size = dot(left.xyz, places) * dot(right.xyz, places) *
               exp2(abs(exponents.x) + abs(exponents.y) - 128.0);
  return exponents.x * exponents.y < 0.0 ? -size : size;
}

vec4 terms(float texel) {
  return vec4(term(texel), term(texel + 1.0), term(texel + 2.0), term(texel + 3.0));
}

void main() {
  // Short chains of additions keep the rounding error small.
  vec4 sums = vec4(0.0);
  for (int group = 0; group < 32; ++group) {
    if (float(group) >= groups) break;
    float first = 16.0 * float(group) + 0.5;
    sums += (terms(first) + terms(first + 4.0)) + (terms(first + 8.0) + terms(first + 12.0));
  }
  gl_FragColor = color_of(f32_encode((sums.x + sums.y) + (sums.z + sums.w)));
}
