// One texel of samples of BYTES bytes. The five rows of `rules` are laid out as a row of the image.
// Colours are only compared, and multiplied by 0 or 1, so they need not be turned into bytes.
uniform sampler2D image, rules;

#if BYTES == 1
vec4 is_above(vec4 value, vec4 threshold) { return vec4(greaterThan(value, threshold)); }
#elif BYTES == 2
vec4 is_above(vec4 value, vec4 threshold) {
  vec4 order = sign(value - threshold);
  return step(1.0, 2.0 * order.yyww + order.xxzz);
}
#else
#include "shaders/float32.glsl"
vec4 is_above(vec4 value, vec4 threshold) {
  return vec4(f32_less(bytes_of(threshold), bytes_of(value)));
}
#endif

void main() {
  vec4 value = texture2D(image, at[0]);
  vec4 above = is_above(value, texture2D(rules, at[1]));
  vec4 if_above = value * texture2D(rules, at[2]) + texture2D(rules, at[3]);
  vec4 otherwise = value * texture2D(rules, at[4]) + texture2D(rules, at[5]);
  gl_FragColor = if_above * above + otherwise * (1.0 - above);
}
