// The start of every fragment shader. Without HIGHP, a float may have as few as 16 bits: whole
// numbers are then exact up to 2048.
#if HIGHP
precision highp float;
precision highp int;
precision highp sampler2D;
#else
precision mediump float;
precision mediump int;
precision mediump sampler2D;
#endif

// The Mali keeps a varying precise only on its way straight into texture2D.
#ifdef GL_FRAGMENT_PRECISION_HIGH
#define PRECISE highp
#else
#define PRECISE mediump
#endif
#if COORDINATES > 0
varying PRECISE vec2 at[COORDINATES];
#endif

// A texel as four whole numbers from 0 to 255, and back.
vec4 bytes_of(vec4 color) { return floor(color * 255.0 + 0.5); }
vec4 color_of(vec4 bytes) { return bytes * (1.0 / 255.0); }
