// Four consecutive pixels, each of CHANNELS samples of BYTES bytes. They fill COORDINATES texels.
uniform sampler2D image;

vec4 texels[COORDINATES];

void read_pixels() {
  for (int i = 0; i < COORDINATES; ++i) texels[i] = texture2D(image, at[i]);
}

#define NTH(n) texels[(n) / 4][(n) - (n) / 4 * 4]
#define EVERY(step, n) vec4(NTH(n), NTH(n + step), NTH(n + 2 * step), NTH(n + 3 * step))
// One byte of one channel, with a pixel in each lane.
#define BYTE_OF(channel, byte) bytes_of(EVERY(COORDINATES, channel * BYTES + byte))
