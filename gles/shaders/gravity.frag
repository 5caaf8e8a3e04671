// Of a target's 2 x 2 texels, the first row takes x and y, and the second z.
invariant varying vec4 x_bytes;
invariant varying vec4 y_bytes;
invariant varying vec4 z_bytes;

void main() {
  vec2 corner = fract(gl_FragCoord.xy * 0.5);
  vec4 bytes = corner.y > 0.5 ? z_bytes : corner.x > 0.5 ? y_bytes : x_bytes;
  gl_FragColor = color_of(bytes);
}
