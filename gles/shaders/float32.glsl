// IEEE 754 single precision for a GPU with 16-bit floats. A number is a vec4 of its four bytes,
// lowest first. Sums and products are rounded to nearest, ties to even, with signed zeros,
// subnormals, infinities and NaN.
//
// Every intermediate value has at most 11 significant bits, so the GPU's rounding cannot change it.
// "Limbs" are a significand in base 256: w, z and y hold its 24 bits, and x the next 8. Lanes are
// moved by multiplying with masks, because the Mali pays an instruction for each part of a vector
// that it assembles, and none for a product that feeds a sum.

const vec4 f32_x = vec4(1.0, 0.0, 0.0, 0.0);
const vec4 f32_xy = vec4(1.0, 1.0, 0.0, 0.0);
const vec4 f32_xyz = vec4(1.0, 1.0, 1.0, 0.0);
const vec4 f32_yzw = vec4(0.0, 1.0, 1.0, 1.0);
const vec4 f32_infinity = vec4(0.0, 0.0, 128.0, 127.0);

vec4 f32_neg(vec4 a) { return vec4(a.xyz, mod(a.w + 128.0, 256.0)); }

// Positive if |a| > |b|, negative if it is less, and otherwise 0.
float f32_compare_sizes(vec4 a, vec4 b) {
  float signs = step(128.0, a.w) - step(128.0, b.w);
  vec4 differences = a - b - signs * vec4(0.0, 0.0, 0.0, 128.0);
  return dot(clamp(differences, -1.0, 1.0), vec4(1.0, 2.0, 4.0, 8.0));
}

// False if either is NaN. The two zeros are equal.
bool f32_less(vec4 a, vec4 b) {
  if (max(f32_compare_sizes(a, f32_infinity), f32_compare_sizes(b, f32_infinity)) > 0.0) return false;
  float order = f32_compare_sizes(a, b);
  if (a.w < 128.0) return b.w < 128.0 && order < 0.0;
  if (b.w >= 128.0) return order > 0.0;
  return order != 0.0 || f32_compare_sizes(a, vec4(0.0)) > 0.0;
}

// The three bytes of the significand, and 0.
vec4 f32_unpack(vec4 a, out float negative, out float exponent) {
  vec2 high_bits = step(128.0, a.zw);
  negative = high_bits.y;
  exponent = (a.w - negative * 128.0) * 2.0 + high_bits.x;
  return a * f32_xyz + (min(exponent, 1.0) - high_bits.x) * vec4(0.0, 0.0, 128.0, 0.0);
}

// For n from 0 to 8. Rounding hides the error of exp2.
float f32_two_to(float n) { return floor(exp2(n) + 0.5); }

float f32_bit_length(float limb) {
  vec4 counts = step(vec4(1.0, 2.0, 4.0, 8.0), vec4(limb)) +
                step(vec4(16.0, 32.0, 64.0, 128.0), vec4(limb));
  return dot(counts, vec4(1.0));
}

// Brings x, y and z into [0, 256).
vec4 f32_carry(vec4 limbs) {
  for (int i = 0; i < 3; ++i) {
    vec4 carries = floor(limbs * (f32_xyz / 256.0));
    limbs = (limbs - carries * 256.0) + carries.wxyz;
  }
  return limbs;
}

// Divides by 2^bits, for bits from 0 to 31. `lost` grows if a bit that is set falls out. The shift
// within bytes is at least 1 if it can be, so that w may have 9 bits.
vec4 f32_shift_right(vec4 limbs, float bits, inout float lost) {
  vec3 dropped = step(vec3(9.0, 17.0, 25.0), vec3(bits));
  float bytes = dot(dropped, vec3(1.0));
  limbs *= f32_two_to(bytes * 8.0 + (8.0 - bits)) * (1.0 / 256.0);
  vec4 spill = fract(limbs);
  limbs = floor(limbs) + spill.yzww * (f32_xyz * 256.0);
  lost += spill.x + dot(limbs.xyz, dropped);
  limbs = bytes >= 2.0 ? limbs.zwww * f32_xy : limbs;
  return fract(bytes * 0.5) > 0.0 ? limbs.yzww * f32_xyz : limbs;
}

// Multiplies by 2^bits, for bits from 0 to 8. Nothing may fall out of w.
vec4 f32_shift_left(vec4 limbs, float bits) {
  limbs *= f32_two_to(bits) * (1.0 / 256.0);
  return fract(limbs) * 256.0 + floor(limbs).wxyz;
}

// `field` is the biased exponent less one, to which the leading bit of w adds. A subnormal has
// neither. `lost` is positive if any bit below the limbs is set.
vec4 f32_round(float negative, float field, vec4 limbs, float lost) {
  float up = float(limbs.x + min(fract(limbs.y * 0.5) + lost * 256.0, 0.25) > 128.0);
  float pairs = field * 0.5;
  vec4 bytes = limbs.yzww * f32_xyz + vec4(up, 0.0, fract(pairs) * 256.0, floor(pairs));
  bytes = f32_carry(bytes);
  bytes = field < 254.0 ? bytes : f32_infinity;
  return bytes + negative * vec4(0.0, 0.0, 0.0, 128.0);
}

vec4 f32_add_limbs(vec4 a, vec4 b) {
  bool ordered = f32_compare_sizes(a, b) >= 0.0;
  vec4 large = ordered ? a : b;
  float negative, exponent, small_negative, small_exponent;
  vec4 sum = f32_unpack(large, negative, exponent).wxyz;
  vec4 small = f32_unpack(ordered ? b : a, small_negative, small_exponent).wxyz;
  float opposite = abs(negative - small_negative);
  float field = max(exponent - 1.0, 0.0);

  // Half a unit of x stands for the bits that are lost, so that a difference borrows for them.
  float lost = 0.0;
  small = f32_shift_right(small, min(field - max(small_exponent - 1.0, 0.0), 31.0), lost);
  small += float(lost > 0.0) * (f32_x * 0.5);
  sum = f32_carry(sum + small * (1.0 - 2.0 * opposite));

  if (sum.w + sum.z == 0.0 && field >= 16.0) {
    sum = sum.zwxy;
    field -= 16.0;
  }
  if (sum.w == 0.0 && field >= 8.0) {
    sum = sum.wxyz;
    field -= 8.0;
  }
  if (sum.w >= 256.0) {
    vec4 spill = fract(sum * (f32_yzw * 0.5));
    sum = (sum * 0.5 - spill) + spill.yzwx * 256.0;
    field += 1.0;
  } else {
    float bits = min(8.0 - f32_bit_length(sum.w), field);
    sum = f32_shift_left(sum, bits);
    field -= bits;
  }

  float nonzero = min(dot(sum, vec4(1.0)), 1.0);
  vec4 result = f32_round(negative * max(nonzero, 1.0 - opposite), field * nonzero, sum, 0.0);
  // A NaN is larger than any other number. Opposite infinities make one.
  large = small_exponent * opposite == 255.0 ? vec4(0.0, 0.0, 192.0, 127.0) : large;
  return exponent == 255.0 ? large : result;
}

// One row of a long multiplication in nibbles: adds a significand times a byte to the columns.
vec4 f32_add_row(vec4 columns, vec4 lows, vec4 highs, float low, float high) {
  vec4 between = (lows * high + highs * low) * (1.0 / 16.0);
  columns += lows * low;
  columns += (highs * high + floor(between)).wxyz;
  return columns + fract(between) * 256.0;
}

vec4 f32_drop_column(vec4 columns, inout float lost) {
  float lowest = columns.x * (1.0 / 256.0);
  lost += fract(lowest);
  return columns.yzww * f32_xyz + floor(lowest) * f32_x;
}

// The top 33 bits of the product of 24 bits and 25. No column exceeds 1951.
vec4 f32_long_product(vec4 a, vec4 b, inout float lost) {
  vec4 a_high = floor(a * (1.0 / 16.0));
  vec4 a_low = a - a_high * 16.0;
  vec4 b_high = floor(b * (1.0 / 16.0));
  vec4 b_low = b - b_high * 16.0;
  vec4 columns = f32_add_row(vec4(0.0), a_low, a_high, b_low.x, b_high.x);
  columns = f32_add_row(f32_drop_column(columns, lost), a_low, a_high, b_low.y, b_high.y);
  columns = f32_add_row(f32_drop_column(columns, lost), a_low, a_high, b_low.z, b_high.z);
  return f32_carry(columns);
}

vec4 f32_mul_limbs(vec4 a, vec4 b) {
  bool ordered = f32_compare_sizes(a, b) >= 0.0;
  float negative, exponent, small_negative, small_exponent;
  vec4 large = f32_unpack(ordered ? a : b, negative, exponent);
  vec4 small = f32_unpack(ordered ? b : a, small_negative, small_exponent);
  negative = abs(negative - small_negative);

  // If both are subnormal the product is 0, so only the smaller is normalised: to 25 bits.
  float field = exponent + max(small_exponent, 1.0) - 136.0;
  for (int i = 0; i < 2; ++i) {
    float empty = float(small.z == 0.0);
    small = small.z == 0.0 ? small.wxyz : small;
    field -= empty * 8.0;
  }
  vec4 result;
  if (exponent == 255.0 || small.z == 0.0) {
    // A NaN is larger than any other number. Infinity times 0 makes one.
    float invalid = float(dot(large, vec4(1.0)) > 128.0 || small.z == 0.0);
    result = float(exponent == 255.0) * (f32_infinity + invalid * f32_x) +
             negative * vec4(0.0, 0.0, 0.0, 128.0);
  } else {
    float bit_length = f32_bit_length(small.z);
    small = f32_shift_left(small, 9.0 - bit_length) + vec4(0.0, 0.0, 256.0, -1.0);
    field += bit_length;

    float lost = 0.0;
    vec4 product = f32_long_product(large, small, lost);
    float bits = max(step(256.0, product.w), -field);
    product = f32_shift_right(product, min(bits, 31.0), lost);
    result = f32_round(negative, field + bits, product, lost);
  }
  return result;
}

#if HIGHP
#include "shaders/float32_highp.glsl"

// The GPU's own arithmetic is used wherever no subnormal, infinity or NaN can arise, as GPUs differ
// on those.
vec4 f32_add(vec4 a, vec4 b) {
  vec2 exponents = vec2(f32_exponent(a), f32_exponent(b));
  if (min(exponents.x, exponents.y) < -100.0 || max(exponents.x, exponents.y) > 125.0) {
    return f32_add_limbs(a, b);
  }
  return f32_encode(f32_decode(a) + f32_decode(b));
}

vec4 f32_mul(vec4 a, vec4 b) {
  vec2 exponents = vec2(f32_exponent(a), f32_exponent(b));
  if (any(greaterThan(abs(vec3(exponents, exponents.x + exponents.y)), vec3(124.0)))) {
    return f32_mul_limbs(a, b);
  }
  return f32_encode(f32_decode(a) * f32_decode(b));
}
#else
vec4 f32_add(vec4 a, vec4 b) { return f32_add_limbs(a, b); }
vec4 f32_mul(vec4 a, vec4 b) { return f32_mul_limbs(a, b); }
#endif
