// Adds the pulls of up to SOURCES bodies, in their order, to the sums of one target. The target is
// a point of 2 x 2 texels, three of which take the bytes of a sum.
attribute vec4 input0;  // The point in clip space; the first source that acts, and the end of them.
attribute vec4 input1;  // The target's position.
attribute vec4 input2;  // The sums so far.

uniform vec4 sources[SOURCES];  // Position and mass.
uniform float source_count;
uniform float softening_squared;

// Invariance keeps the compiler from reordering the sums.
invariant varying vec4 x_bytes;
invariant varying vec4 y_bytes;
invariant varying vec4 z_bytes;

#include "shaders/vertex_bytes.glsl"

void main() {
  vec3 sums = input2.xyz;
  for (int source = 0; source < SOURCES; ++source) {
#if HIGHP
    // The Mali cannot index uniforms, so there the loop must unroll.
    if (float(source) >= source_count) break;
#endif
    vec3 towards = sources[source].xyz - input1.xyz;
    float nearness = inversesqrt(dot(towards, towards) + softening_squared);
    float strength = sources[source].w * nearness * (nearness * nearness);
    bool acts = float(source) >= input0.z && float(source) < input0.w;
    sums += towards * (acts ? strength : 0.0);
  }
  x_bytes = bytes_of(sums.x);
  y_bytes = bytes_of(sums.y);
  z_bytes = bytes_of(sums.z);
  gl_Position = vec4(input0.xy, 0.0, 1.0);
  gl_PointSize = 2.0;
}
