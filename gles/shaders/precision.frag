// Counts the bits of a float's significand. Drivers claim more than the hardware has, so this asks
// the adder itself. The operands are uniforms, so that the compiler cannot answer in its place.
uniform PRECISE vec3 ones;

void main() {
  PRECISE float first = ones.x;
  PRECISE float small = ones.y;
  float bits = 0.0;
  for (int i = 0; i < 24; ++i) {
    PRECISE float sum = first + small;
    if (sum > ones.z) bits += 1.0;
    small *= 0.5;
  }
  gl_FragColor = color_of(vec4(bits));
}
