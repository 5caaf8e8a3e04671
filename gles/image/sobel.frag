// |gx| + |gy| of four pixels, from three rows of two texels of grey. With BYTES 2 the grey comes as
// two textures, and two fragments each keep half of the result.
#include "image/lanes.glsl"

uniform sampler2D grey_low, grey_high;

void gradients(sampler2D grey, out vec4 gx, out vec4 gy) {
  vec4 blurred[2], slope[2];
  for (int i = 0; i < 2; ++i) {
    vec4 top = bytes_at(grey, at[i]);
    vec4 bottom = bytes_at(grey, at[4 + i]);
    blurred[i] = top + 2.0 * bytes_at(grey, at[2 + i]) + bottom;
    slope[i] = bottom - top;
  }
  gx = shifted(blurred[0], blurred[1], 2) - blurred[0];
  gy = slope[0] + 2.0 * shifted(slope[0], slope[1], 1) + shifted(slope[0], slope[1], 2);
}

// A sum of two numbers has the right sign however it is rounded.
vec4 sign_of(vec4 low, vec4 high) { return step(0.0, high + low * (1.0 / 256.0)) * 2.0 - 1.0; }

void main() {
  vec4 gx, gy;
  gradients(grey_low, gx, gy);
#if BYTES == 1
  gl_FragColor = color_of(abs(gx) + abs(gy));
#else
  vec4 gx_high, gy_high;
  gradients(grey_high, gx_high, gy_high);
  vec4 x_sign = sign_of(gx, gx_high);
  vec4 y_sign = sign_of(gy, gy_high);
  vec4 low = x_sign * gx + y_sign * gy;
  vec4 high = x_sign * gx_high + y_sign * gy_high;
  carry(low, high);
  low += 255.0 * step(256.0, high);  // The target clips both bytes.
  vec4 pair = fract(gl_FragCoord.x * 0.5) < 0.5 ? vec4(low.xy, high.xy) : vec4(low.zw, high.zw);
  gl_FragColor = color_of(pair.xzyw);
#endif
}
