// One element of a user's kernel. `starling_result` comes before this text, and calls the user's function
// with the attributes after input0.xy, which is the point in clip space.
varying vec4 starling_bytes;

#include "shaders/vertex_bytes.glsl"

void main() {
  float value = starling_result();
  starling_bytes = bytes_of(value);
  starling_bytes.w += value == 0.0 && 1.0 / value < 0.0 ? 128.0 : 0.0;
  gl_Position = vec4(input0.xy, 0.0, 1.0);
  gl_PointSize = 1.0;
}
