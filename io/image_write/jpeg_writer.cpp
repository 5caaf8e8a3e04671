#include <cerrno>
#include <csetjmp>
#include <cstdio>

#include "image_write/formats.hpp"

// It needs <cstdio> before it.
#include <jpeglib.h>

namespace starling {
namespace {

constexpr int quality = 95;

/// The rows without their alpha. Rank 0 compresses them.
Bytes encode(const ImageInfo& info, View<const std::byte> rows) {
  const Index colours = colours_of(info);
  Bytes pixels(narrow<std::size_t>(rows.rows() * info.width * colours));
  const View<std::byte> packed(pixels.data(), rows.rows(), info.width * colours);
  if (colours == info.channels) {
    copy(rows, packed);
    return pixels;
  }
  for (Index y = 0; y < rows.rows(); ++y) {
    for (Index x = 0; x < info.width; ++x) {
      std::copy_n(&rows(y, x * info.channels), colours, &packed(y, x * colours));
    }
  }
  return pixels;
}

/// libjpeg's state. It reports an error by a call that must not return, and an exception cannot
/// pass through C code on every processor, hence the jump.
class Compressor {
 public:
  Compressor() {
    state_.err = jpeg_std_error(&errors_);
    state_.client_data = &escape_;
    errors_.error_exit = [](j_common_ptr state) {
      std::longjmp(*static_cast<std::jmp_buf*>(state->client_data), 1);
    };
  }
  Compressor(const Compressor&) = delete;
  Compressor& operator=(const Compressor&) = delete;
  ~Compressor() { jpeg_destroy_compress(&state_); }

  /// Whether `calls` came to its end. It must hold nothing that has a destructor.
  bool attempt(const std::function<void(j_compress_ptr)>& calls) {
    errno = 0;
    if (setjmp(escape_) != 0) return false;
    calls(&state_);
    return true;
  }

 private:
  jpeg_compress_struct state_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
};

class JpegWriter final : public ImageWriter {
 public:
  JpegWriter(OutputFile& file, const ImageInfo& info, Index /*band_rows*/)
      : file_(file),
        stream_(std::fopen(file.temporary_path().c_str(), "wbe"), std::fclose),
        row_bytes_(narrow<std::size_t>(info.width * colours_of(info))) {
    if (!stream_) file_.fail();
    call([&](j_compress_ptr state) {
      jpeg_create_compress(state);
      jpeg_stdio_dest(state, stream_.get());
      state->image_width = static_cast<JDIMENSION>(info.width);
      state->image_height = static_cast<JDIMENSION>(info.height);
      state->input_components = static_cast<int>(colours_of(info));
      state->in_color_space = colours_of(info) == 3 ? JCS_RGB : JCS_GRAYSCALE;
      jpeg_set_defaults(state);
      jpeg_set_quality(state, quality, TRUE);
      // Colour at full resolution, because stars and the marks around them are a pixel wide.
      state->comp_info[0].h_samp_factor = state->comp_info[0].v_samp_factor = 1;
      jpeg_start_compress(state, TRUE);
    });
  }

  void append(std::span<const std::byte> encoded_band) override {
    call([&](j_compress_ptr state) {
      for (std::size_t at = 0; at < encoded_band.size(); at += row_bytes_) {
        auto* row = reinterpret_cast<JSAMPLE*>(const_cast<std::byte*>(&encoded_band[at]));
        jpeg_write_scanlines(state, &row, 1);
      }
    });
  }

  void finish() override {
    call(jpeg_finish_compress);
    if (std::fclose(stream_.release()) != 0) file_.fail();
  }

 private:
  void call(const std::function<void(j_compress_ptr)>& calls) {
    if (!compressor_.attempt(calls)) file_.fail();
  }

  OutputFile& file_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_;
  std::size_t row_bytes_;
  Compressor compressor_;
};

}  // namespace

const WrittenFormat written_jpeg{"JPEG", SampleType::u8, JPEG_MAX_DIMENSION, encode,
                                 open_writer<JpegWriter>};

}  // namespace starling
