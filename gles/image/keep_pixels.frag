// One texel of the image, with the pixels that hue.frag has turned down made black.
uniform sampler2D image;
uniform sampler2D choices;  // Four bits for every four pixels.
uniform sampler2D masks;    // For each of the 16 choices, a row of the image with 255 where it is kept.

void main() {
  float row = texture2D(choices, at[1]).x * (255.0 / 16.0) + 1.0 / 32.0;
  gl_FragColor = texture2D(image, at[0]) * texture2D(masks, vec2(at[2].x, row));
}
