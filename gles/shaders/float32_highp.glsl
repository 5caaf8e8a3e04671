// Between a 32-bit float and its four bytes, lowest first. The context has checked that exp2 of a
// whole number is exact.

float f32_exponent(vec4 bytes) {
  return mod(bytes.w, 128.0) * 2.0 + step(128.0, bytes.z) - 127.0;
}

// For a finite number. A subnormal becomes 0.
float f32_decode(vec4 bytes) {
  float exponent = f32_exponent(bytes);
  float significand = dot(vec3(bytes.xy, mod(bytes.z, 128.0) + 128.0), vec3(1.0, 256.0, 65536.0));
  float size = exponent < -126.0 ? 0.0 : significand / 8388608.0;
  return (bytes.w < 128.0 ? size : -size) * exp2(max(exponent, -126.0));
}

// For 0, which loses its sign, and sizes from 2^-126 to 2^127.
vec4 f32_encode(float value) {
  // The logarithm may be a little off beside a power of two, which the comparisons correct.
  float size = abs(value);
  float exponent = clamp(floor(log2(size)), -126.0, 126.0);
  exponent += step(exp2(exponent + 1.0), size) - 1.0 + step(exp2(exponent), size);
  float fraction = size * exp2(-exponent) - 1.0;
  vec3 bytes = floor(fract(fraction * vec3(32768.0, 128.0, 0.5)) * 256.0);
  float field = (exponent + 127.0) * 0.5;
  vec2 top = vec2(fract(field) * 256.0, floor(field) + (value < 0.0 ? 128.0 : 0.0));
  return size == 0.0 ? vec4(0.0) : vec4(bytes.xy, bytes.z + top.x, top.y);
}
