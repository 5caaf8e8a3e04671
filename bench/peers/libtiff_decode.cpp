// Decodes every strip of a TIFF on OpenMP's threads, and does nothing with the pixels.

#include <tiffio.h>

#include <cstdio>
#include <memory>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: libtiff_decode IMAGE.tif\n", stderr);
    return 2;
  }
  bool failed = false;
#pragma omp parallel reduction(|| : failed)
  {
    const std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff(TIFFOpen(argv[1], "r"), TIFFClose);
    const std::uint32_t strips = tiff ? TIFFNumberOfStrips(tiff.get()) : 0;
    std::vector<char> pixels(tiff ? TIFFStripSize(tiff.get()) : 0);
    failed = strips == 0;
#pragma omp for schedule(dynamic, 16)
    for (std::uint32_t strip = 0; strip < strips; ++strip) {
      failed = TIFFReadEncodedStrip(tiff.get(), strip, pixels.data(), -1) < 0 || failed;
    }
  }
  return failed ? 1 : 0;
}
