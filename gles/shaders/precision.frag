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

  // The 32-bit path also needs sums rounded to nearest, and exact powers of two from exp2.
  PRECISE float nudged = first + small * 1.5;
  bool sound = nudged > ones.z;
  PRECISE vec2 powers = ones.xx;
  PRECISE vec2 exponents = ones.yy - ones.zz;
  for (int i = 0; i < 126; ++i) {
    powers *= vec2(2.0, 0.5);
    exponents += vec2(1.0, -1.0);
    if (exp2(exponents) != powers) sound = false;
  }
  gl_FragColor = color_of(vec4(bits, float(sound), 0.0, 0.0));
}
