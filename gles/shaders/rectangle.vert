// A corner of the rectangle that a draw fills.
attribute vec4 input0;  // In clip space, and in texels of the target.

#if COORDINATES > 0
uniform vec4 coordinate_maps[COORDINATES];
varying vec2 at[COORDINATES];
#endif

void main() {
  gl_Position = vec4(input0.xy, 0.0, 1.0);
#if COORDINATES > 0
  for (int i = 0; i < COORDINATES; ++i) {
    at[i] = input0.zw * coordinate_maps[i].xy + coordinate_maps[i].zw;
  }
#endif
}
