// The four IEEE bytes of a float, lowest first, for a vertex shader. That has 32-bit floats even on
// the Mali, but its results reach the fragment stage in 16 bits. Only comparisons and powers of two
// are used, so every normal number is exact. Subnormals become 0, and 0 loses its sign.

void raise(inout float size, inout float exponent, float bits, float factor) {
  bool small = size < 2.0 / factor;
  size *= small ? factor : 1.0;
  exponent -= small ? bits : 0.0;
}

vec4 bytes_of(float value) {
  const float two_to_32 = 65536.0 * 65536.0;
  const float largest = 3.40282347e38;
  bool finite = abs(value) <= largest;
  bool large = abs(value) >= 4.0;
  float size = abs(value) * (large ? 1.17549435e-38 : 1.0);  // 2^-126
  float exponent = large ? 253.0 : 127.0;
  raise(size, exponent, 64.0, two_to_32 * two_to_32);
  raise(size, exponent, 32.0, two_to_32);
  raise(size, exponent, 16.0, 65536.0);
  raise(size, exponent, 8.0, 256.0);
  raise(size, exponent, 4.0, 16.0);
  raise(size, exponent, 2.0, 4.0);
  raise(size, exponent, 1.0, 2.0);
  if (size >= 2.0) {
    size *= 0.5;
    exponent += 1.0;
  }

  float fraction = finite ? max(size - 1.0, 0.0) : abs(value) > largest ? 0.0 : 0.5;
  float field = finite ? exponent * 0.5 : 127.5;
  vec3 tops = floor(fraction * vec3(8388608.0, 32768.0, 128.0));
  return vec4(tops.xy - tops.yz * 256.0, tops.z + (field - floor(field)) * 256.0,
              floor(field) + (value < 0.0 ? 128.0 : 0.0));
}
