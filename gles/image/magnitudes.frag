// |gx| + |gy| in float32.
#include "shaders/float32.glsl"

uniform sampler2D gx, gy;

vec4 size_in(sampler2D gradient) {
  vec4 bytes = bytes_of(texture2D(gradient, at[0]));
  return vec4(bytes.xyz, mod(bytes.w, 128.0));
}

void main() { gl_FragColor = color_of(f32_add(size_in(gx), size_in(gy))); }
