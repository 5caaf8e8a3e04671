// Whole numbers, four side by side. A sum that may pass 2048 is kept as limbs in base 256.

vec4 bytes_at(sampler2D image, vec2 place) { return bytes_of(texture2D(image, place)); }

// Brings `low` into [0, 256).
void carry(inout vec4 low, inout vec4 high) {
  vec4 over = floor(low * (1.0 / 256.0));
  low -= over * 256.0;
  high += over;
}

// Four of eight consecutive lanes, after a constant number from 0 to 3.
vec4 shifted(vec4 first, vec4 next, int skipped) {
  if (skipped == 1) return vec4(first.yzw, next.x);
  if (skipped == 2) return vec4(first.zw, next.xy);
  if (skipped == 3) return vec4(first.w, next.xyz);
  return first;
}
