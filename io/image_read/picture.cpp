// PNG and JPEG. OpenCV decodes them whole, so their headers are read here first, to learn whether
// they fit.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "formats.hpp"
#include "io/module.hpp"
#include "picture_decoder.hpp"

namespace starling {
namespace {

using namespace std::string_view_literals;

constexpr Index most_pixels = Index{1} << 30;  // OpenCV's limit
constexpr Index opencv_bytes = Index{32} << 20;

/// The number in `size` bytes at `offset`, or 0 if the text ends first.
Index number_in(std::string_view text, Index offset, int size, bool big_endian = true) {
  if (offset + size > std::ssize(text)) return 0;
  Index value = 0;
  for (int i = 0; i < size; ++i) {
    const Index at = offset + (big_endian ? i : size - 1 - i);
    value = value << 8 | static_cast<unsigned char>(text[static_cast<std::size_t>(at)]);
  }
  return value;
}

Orientation exif_orientation(std::string_view exif) {
  constexpr Index orientation_tag = 274;
  const bool big_endian = exif.starts_with("MM");
  const Index directory = number_in(exif, 4, 4, big_endian);
  for (Index entry = 0; entry < number_in(exif, directory, 2, big_endian); ++entry) {
    const Index at = directory + 2 + 12 * entry;
    if (number_in(exif, at, 2, big_endian) != orientation_tag) continue;
    return Orientation::of_tag(static_cast<int>(number_in(exif, at + 8, 2, big_endian)));
  }
  return {};
}

/// `extra_bytes` is what the decoder needs for each pixel besides the result.
void describe(const ByteSource& source, Layout& layout, Index width, Index height,
              Index extra_bytes) {
  ImageInfo& info = layout.info;
  layout.set_size(source, width, height);
  info.saturation = info.type == SampleType::u8 ? 255 : 65535;
  info.quantum = 1;
  layout.encoding = Encoding::native(info);
  layout.shading = {.depth = layout.encoding.bits, .transparent_is_blank = info.channels % 2 == 0};
  if (width * height > most_pixels) {
    source.refuse(fmt::format(
        "its header claims {} x {} pixels, and a PNG or JPEG may have {} in all; convert it to "
        "TIFF or FITS, which are streamed",
        width, height, most_pixels));
  }
  const Index decoded_bytes = (info.channels == 2 ? 4 : info.channels) * size_of(info.type);
  require_memory(source, "a PNG or JPEG",
                 width * height * (decoded_bytes + extra_bytes) + opencv_bytes);
}

/// Takes what is written to standard error while it lives. libpng and libjpeg report faults there
/// and nowhere else that OpenCV shows, and libjpeg goes on with made-up pixels.
class Eavesdropper {
 public:
  Eavesdropper() {
    if (saved_ < 0 || notes_ < 0 || dup2(notes_, STDERR_FILENO) < 0) {
      throw Error("cannot redirect standard error; too many files are open");
    }
  }
  Eavesdropper(const Eavesdropper&) = delete;
  Eavesdropper& operator=(const Eavesdropper&) = delete;
  ~Eavesdropper() {
    dup2(saved_, STDERR_FILENO);
    close(saved_);
    close(notes_);
  }

  /// The first line that contains `words`, or nothing.
  std::string line_with(std::string_view words) const {
    std::string heard(4096, '\0');
    heard.resize(std::max<ssize_t>(0, pread(notes_, heard.data(), heard.size(), 0)));
    const std::size_t start = heard.find(words);
    return start == std::string::npos ? "" : heard.substr(start, heard.find('\n', start) - start);
  }

 private:
  int saved_ = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3);
  int notes_ = memfd_create("stderr", MFD_CLOEXEC);
};

/// Appends the picture as `channels` samples a pixel in RGBA order.
void append_rows(const DecodedPicture& picture, int channels, Scratch& scratch) {
  const int size = picture.sample_bytes;
  Bytes row(narrow<std::size_t>(picture.width * channels * size));
  for (Index y = 0; y < picture.rows.rows(); ++y) {
    for (int c = 0; c < channels; ++c) {
      const bool alpha = channels % 2 == 0 && c == channels - 1;
      const int from_channel = alpha ? 3 : picture.channels == 1 ? 0 : 2 - c;
      for (int byte = 0; byte < size; ++byte) {
        const std::byte* from = &picture.rows(y, from_channel * size + byte);
        std::byte* to = row.data() + c * size + byte;
        const int from_step = picture.channels * size;
        for (Index x = 0, width = picture.width; x < width; ++x) {
          to[x * channels * size] = from[x * from_step];
        }
      }
    }
    scratch.append(row);
  }
}

}  // namespace

Layout read_png_header(const ByteSource& source) {
  const std::string header = source.text_at(8, 21);
  if (header.size() < 21 || header.substr(4, 4) != "IHDR")
    source.refuse_as_damaged("no PNG header");
  Layout layout;
  const Index colour_type = number_in(header, 17, 1);
  const bool coloured = (colour_type & 2) != 0;
  bool alpha = (colour_type & 4) != 0;
  for (Index offset = 8;;) {
    const std::string chunk = source.text_at(offset, 8);
    if (chunk.size() < 8) source.refuse_as_damaged("the PNG has no pixels");
    const Index length = number_in(chunk, 0, 4);
    if (chunk.ends_with("IDAT")) break;
    if (chunk.ends_with("\0\0\0\0"sv)) source.refuse_as_damaged("a PNG chunk has no name");
    if (chunk.ends_with("tRNS")) alpha |= coloured;
    if (chunk.ends_with("eXIf")) {
      layout.orientation =
          exif_orientation(source.text_at(offset + 8, std::min<Index>(length, 65536)));
    }
    offset += length + 12;
  }
  layout.info.channels = (coloured ? 3 : 1) + (alpha ? 1 : 0);
  layout.info.type = number_in(header, 16, 1) == 16 ? SampleType::u16 : SampleType::u8;
  describe(source, layout, number_in(header, 8, 4), number_in(header, 12, 4), 0);
  return layout;
}

Layout read_jpeg_header(const ByteSource& source) {
  Layout layout;
  for (Index offset = 2;;) {
    const std::string segment = source.text_at(offset, 10);
    if (segment.size() < 10 || segment[0] != '\xff') source.refuse_as_damaged("no JPEG header");
    const Index marker = number_in(segment, 1, 1);
    const Index length = number_in(segment, 2, 2);
    if (marker == 0xe1 && segment.substr(4, 5) == "Exif\0"sv) {
      layout.orientation =
          exif_orientation(source.text_at(offset + 10, std::max<Index>(length - 8, 0)));
    }
    // The markers from C0 to CF begin a frame, except for three that hold tables.
    if (marker >> 4 == 0xc && marker != 0xc4 && marker != 0xc8 && marker != 0xcc) {
      if (number_in(segment, 4, 1) != 8 || marker % 4 == 3) {
        source.refuse("a lossless or 12-bit JPEG is not read; convert it to TIFF");
      }
      const Index components = number_in(segment, 9, 1);
      const bool progressive = marker % 4 == 2;  // all its coefficients are held, in 16 bits
      layout.info.channels = components == 1 ? 1 : 3;
      describe(source, layout, number_in(segment, 7, 2), number_in(segment, 5, 2),
               progressive ? 2 * components : 0);
      return layout;
    }
    offset += marker == 0xff ? 1 : length + 2;
  }
}

StoredImage decode_picture(Layout layout, bool as_grey8, const ImageRequest& request) {
  if (as_grey8) {
    layout.info.channels = 1;
    layout.info.type = SampleType::u8;
    layout.encoding = {};
    layout.shading = {};
  }
  auto* decode = reinterpret_cast<PictureDecoder*>(
      module_symbol("picture_decoder", "starling_decode_picture", "read PNG and JPEG files"));
  const auto scratch = std::make_shared<Scratch>(request.path, layout.block_bytes(0));
  std::string doubt;
  {
    const Eavesdropper chatter;
    decode(request.path.c_str(), as_grey8, [&](const DecodedPicture& picture) {
      const int channels = layout.info.channels;
      const bool as_promised = picture.width == layout.width &&
                               picture.sample_bytes == size_of(layout.info.type) &&
                               (channels % 2 == 1 || picture.channels == 4);
      if (as_promised) append_rows(picture, channels, *scratch);
    });
    // Stray bytes between a JPEG's parts are common in whole files, but can also follow damage.
    doubt = chatter.line_with("extraneous bytes");
    for (const char* sign : {"libpng error", "Premature end", "Corrupt JPEG"}) {
      const std::string fault = chatter.line_with(sign);
      if (!fault.empty() && doubt.empty()) scratch->refuse_as_damaged(fault);
    }
  }
  if (scratch->size() != layout.block_bytes(0))
    scratch->refuse_as_damaged("OpenCV cannot decode it");
  if (!doubt.empty())
    request.warn(fmt::format("{} may be corrupt: it has {}", request.path, doubt));
  return {layout, {{0, scratch->size()}}, {}, scratch};
}

}  // namespace starling
