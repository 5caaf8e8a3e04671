// Each row of blocks is compressed by itself, on any rank, and the rows are joined by restart
// markers. The file is what libjpeg writes with a restart interval of one row.
#include <csetjmp>
#include <cstdio>
#include <cstdlib>

#include "image_write/formats.hpp"

// It needs <cstdio> before it.
#include <jpeglib.h>

namespace starling {
namespace {

constexpr int quality = 95;
constexpr Index block_rows = DCTSIZE;
constexpr std::byte marker{0xff};
constexpr std::byte start_of_frame{0xc0};
constexpr std::byte start_of_scan{0xda};

/// The rows without their alpha.
Grid<std::byte> colours_in(const ImageInfo& info, View<const std::byte> rows) {
  const Index colours = info.colours();
  Grid<std::byte> packed(rows.rows(), info.width * colours);
  if (colours == info.channels) {
    copy(rows, packed.view());
    return packed;
  }
  for (Index y = 0; y < rows.rows(); ++y) {
    for (Index x = 0; x < info.width; ++x) {
      std::copy_n(&rows(y, x * info.channels), colours, &packed(y, x * colours));
    }
  }
  return packed;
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
  ~Compressor() {
    jpeg_destroy_compress(&state_);
    std::free(file_);
  }

  /// A whole file, which lasts as long as this does. Only memory can run out.
  std::span<const std::byte> compress(View<std::byte> pixels, Index colours) {
    if (setjmp(escape_) != 0) throw std::bad_alloc();
    jpeg_create_compress(&state_);
    jpeg_mem_dest(&state_, &file_, &size_);
    state_.image_width = static_cast<JDIMENSION>(pixels.columns() / colours);
    state_.image_height = static_cast<JDIMENSION>(pixels.rows());
    state_.input_components = static_cast<int>(colours);
    state_.in_color_space = colours == 3 ? JCS_RGB : JCS_GRAYSCALE;
    jpeg_set_defaults(&state_);
    jpeg_set_quality(&state_, quality, TRUE);
    // Colour at full resolution, because stars and the marks around them are a pixel wide.
    state_.comp_info[0].h_samp_factor = state_.comp_info[0].v_samp_factor = 1;
    state_.restart_in_rows = 1;
    jpeg_start_compress(&state_, TRUE);
    while (state_.next_scanline < state_.image_height) {
      auto* row = reinterpret_cast<JSAMPLE*>(&pixels(state_.next_scanline, 0));
      jpeg_write_scanlines(&state_, &row, 1);
    }
    jpeg_finish_compress(&state_);
    return std::as_bytes(std::span(file_, size_));
  }

 private:
  jpeg_compress_struct state_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
  unsigned char* file_ = nullptr;
  unsigned long size_ = 0;
};

/// Where the header's segment of that kind lies.
Range find_segment(std::span<const std::byte> file, std::byte kind) {
  for (Range segment{0, 2};;) {
    const std::byte* next = file.data() + segment.end;
    const Index length = 256 * std::to_integer<Index>(next[2]) + std::to_integer<Index>(next[3]);
    segment = {segment.end, segment.end + 2 + length};
    if (next[1] == kind) return segment;
  }
}

Bytes encode_jpeg(const ImageInfo& info, View<const std::byte> rows) {
  return encode_pieces(rows, block_rows, [&](View<const std::byte> piece) {
    Compressor compressor;
    const auto file = compressor.compress(colours_in(info, piece).view(), info.colours());
    return Bytes(file.data() + find_segment(file, start_of_scan).end, file.last(2).data());
  });
}

/// That of an image of one row, with the true height put in.
Bytes jpeg_header(const ImageInfo& info) {
  Compressor compressor;
  Grid<std::byte> row(1, info.width * info.colours(), {});
  const auto file = compressor.compress(row.view(), info.colours());
  Bytes header(file.data(), file.data() + find_segment(file, start_of_scan).end);
  std::byte* height = header.data() + find_segment(file, start_of_frame).begin + 5;
  height[0] = static_cast<std::byte>(info.height >> 8);
  height[1] = static_cast<std::byte>(info.height & 0xff);
  return header;
}

class JpegWriter final : public ImageWriter {
 public:
  JpegWriter(OutputFile& file, const ImageInfo& info, Index band_rows) : file_(file) {
    if (band_rows % block_rows != 0 && band_rows < info.height) {
      throw Error("the bands of a JPEG file must hold whole blocks");
    }
    file_.write(jpeg_header(info));
  }

  void append(std::span<const std::byte> encoded_band) override {
    Bytes scan;
    for (ByteReader pieces(encoded_band); !pieces.done(); ++pieces_) {
      if (pieces_ > 0) {
        scan.insert(scan.end(), {marker, static_cast<std::byte>(JPEG_RST0 + (pieces_ - 1) % 8)});
      }
      const auto piece = pieces.get_bytes();
      scan.insert(scan.end(), piece.begin(), piece.end());
    }
    file_.write(scan);
  }

  void finish() override { file_.write(Bytes{marker, std::byte{JPEG_EOI}}); }

  void save(ByteWriter& state) const override { state.put(pieces_); }
  void restore(ByteReader& state) override { pieces_ = state.get<Index>(); }

 private:
  OutputFile& file_;
  Index pieces_ = 0;
};

}  // namespace

const WrittenFormat written_jpeg{
    "JPEG",      "encode_jpeg",           SampleType::u8, JPEG_MAX_DIMENSION,
    encode_jpeg, open_writer<JpegWriter>, block_rows};

}  // namespace starling
