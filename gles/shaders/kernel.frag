// A user's kernel has run in the vertex shader.
varying vec4 starling_bytes;

void main() { gl_FragColor = color_of(starling_bytes); }
