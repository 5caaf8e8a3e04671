// What the body of an exact kernel may use. The type is a structure so that + and * do not compile.
#include "shaders/float32.glsl"

struct float32 {
  vec4 bytes;
};

float32 neg(float32 a) { return float32(f32_neg(a.bytes)); }
float32 add(float32 a, float32 b) { return float32(f32_add(a.bytes, b.bytes)); }
float32 sub(float32 a, float32 b) { return add(a, neg(b)); }
float32 mul(float32 a, float32 b) { return float32(f32_mul(a.bytes, b.bytes)); }
bool less(float32 a, float32 b) { return f32_less(a.bytes, b.bytes); }
