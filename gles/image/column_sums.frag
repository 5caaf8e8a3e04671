// Sums down four columns: SINGLES rows of the image, and then, if RUNS is 1, a line of sums of eight
// rows each. A sum has two bytes and a texel has room for one, so UPPER picks which.
#include "image/line_sum.glsl"

uniform sampler2D image;

void main() {
  vec4 low = vec4(0.0), middle = vec4(0.0), top = vec4(0.0);
  for (int i = 0; i < SINGLES; ++i) low += bytes_at(image, at[i]);
  carry(low, middle);
#if RUNS
  add_line(at[SINGLES], low, middle, top);
#endif
  gl_FragColor = color_of(UPPER == 1 ? middle : low);
}
