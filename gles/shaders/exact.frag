// One element of a user's exact kernel. `starling_result` comes before this text, and calls the
// user's function with a texel of each argument.
void main() { gl_FragColor = color_of(starling_result().bytes); }
