#include <fmt/core.h>

#include <array>
#include <csetjmp>

#include "picture.hpp"
#include "row_kernels.hpp"

// These need <cstdio> before them, and each other in this order.
#include <jpeglib.h>
// The codes of libjpeg's messages.
#include <jerror.h>

namespace starling {
namespace {

using namespace std::string_view_literals;

constexpr int exif_marker = JPEG_APP0 + 1;

/// libjpeg on a file. It reports an error by a jump, which `call` turns into a refusal.
class JpegFile {
 public:
  explicit JpegFile(const ByteSource& source) : source_(source), stream_(open_stream(source)) {
    state_.err = jpeg_std_error(&errors_);
    state_.client_data = this;
    errors_.error_exit = escape;
    errors_.emit_message = hear;
  }
  JpegFile(const JpegFile&) = delete;
  JpegFile& operator=(const JpegFile&) = delete;
  ~JpegFile() { jpeg_destroy_decompress(&state_); }

  const jpeg_decompress_struct& read_header() {
    call([&](j_decompress_ptr state) {
      jpeg_create_decompress(state);
      jpeg_stdio_src(state, stream_.get());
      jpeg_save_markers(state, exif_marker, 0xffff);
      jpeg_read_header(state, TRUE);
    });
    has_stray_bytes_ = false;  // those before the pixels have harmed none
    return state_;
  }

  /// `calls` must hold nothing that has a destructor.
  void call(const std::function<void(j_decompress_ptr)>& calls) {
    if (setjmp(escape_) != 0) refuse();
    calls(&state_);
  }

  void read_row(std::span<std::byte> row) {
    auto* samples = reinterpret_cast<JSAMPLE*>(row.data());
    call([&](j_decompress_ptr state) { jpeg_read_scanlines(state, &samples, 1); });
  }

  bool has_stray_bytes() const { return has_stray_bytes_; }

 private:
  static JpegFile& of(j_common_ptr state) { return *static_cast<JpegFile*>(state->client_data); }
  [[noreturn]] static void escape(j_common_ptr state) { std::longjmp(of(state).escape_, 1); }

  /// After most of its warnings libjpeg would go on with made-up pixels.
  static void hear(j_common_ptr state, int level) {
    constexpr std::array<int, 4> harmless{JWRN_JFIF_MAJOR, JWRN_ADOBE_XFORM, JWRN_NOT_SEQUENTIAL,
                                          JWRN_BOGUS_PROGRESSION};
    const int code = state->err->msg_code;
    if (level >= 0 || std::ranges::count(harmless, code) > 0) return;
    if (code != JWRN_EXTRANEOUS_DATA) escape(state);
    of(state).has_stray_bytes_ = true;
  }

  [[noreturn]] void refuse() {
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (errors_.msg_code == JERR_BAD_PRECISION || errors_.msg_code == JERR_SOF_UNSUPPORTED) {
      source_.refuse("a lossless or 12-bit JPEG is not read; convert it to TIFF");
    }
    std::array<char, JMSG_LENGTH_MAX> complaint{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&state_), complaint.data());
    source_.refuse_as_damaged(complaint.data());
  }

  const ByteSource& source_;
  Stream stream_;
  jpeg_decompress_struct state_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
  bool has_stray_bytes_ = false;
};

Orientation orientation_of(const jpeg_decompress_struct& header) {
  for (const auto* marker = header.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with("Exif\0"sv) && data.size() > 6) return exif_orientation(data.substr(6));
  }
  return {};
}

/// Adobe's inverted CMYK as RGB or grey, in OpenCV's arithmetic.
void convert_inks(std::span<const std::byte> inks, std::span<std::byte> row) {
  const bool grey = 4 * row.size() == inks.size();
  std::byte* out = row.data();
  for (std::size_t at = 0; at < inks.size(); at += 4) {
    const auto ink = [&](std::size_t index) { return std::to_integer<int>(inks[at + index]); };
    const auto light = [&](std::size_t c) { return ink(3) - ((255 - ink(c)) * ink(3) >> 8); };
    if (grey) {
      *out++ = std::byte{grey_of(light(0), light(1), light(2))};
    } else {
      for (std::size_t c = 0; c < 3; ++c) *out++ = std::byte(light(c));
    }
  }
}

}  // namespace

Layout read_jpeg_header(const ByteSource& source) {
  JpegFile file(source);
  const jpeg_decompress_struct& header = file.read_header();
  Layout layout;
  layout.orientation = orientation_of(header);
  layout.info.channels = header.num_components == 1 ? 1 : 3;
  describe_picture(source, layout, header.image_width, header.image_height);
  bool holds_all_coefficients = false;
  file.call([&](auto state) { holds_all_coefficients = jpeg_has_multiple_scans(state) != 0; });
  if (holds_all_coefficients) {
    require_memory(source, "a progressive JPEG",
                   layout.width * layout.height * header.num_components * Index{sizeof(JCOEF)});
  }
  return layout;
}

StoredImage decode_jpeg(const ByteSource& source, const Layout& layout,
                        const ImageRequest& request) {
  JpegFile file(source);
  const bool has_inks = file.read_header().num_components == 4;
  file.call([&](j_decompress_ptr state) {
    state->out_color_space = has_inks                    ? JCS_CMYK
                             : layout.info.channels == 1 ? JCS_GRAYSCALE
                                                         : JCS_RGB;
    jpeg_start_decompress(state);
    if (state->output_width != layout.width) ERREXIT(state, JERR_BAD_LENGTH);
  });
  Bytes inks(has_inks ? narrow<std::size_t>(4 * layout.width) : 0);
  StoredImage image = unpack_rows(layout, request, [&](Index /*y*/, std::span<std::byte> row) {
    file.read_row(has_inks ? std::span(inks) : row);
    convert_inks(inks, row);
  });
  file.call(jpeg_finish_decompress);
  // Stray bytes among the pixels are common in whole files, but can also follow damage.
  if (file.has_stray_bytes()) {
    request.warn(fmt::format("{} may be corrupt: it has extraneous bytes", request.path));
  }
  return image;
}

}  // namespace starling
