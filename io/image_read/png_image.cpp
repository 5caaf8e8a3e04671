#include <png.h>

#include <array>
#include <bit>
#include <csetjmp>
#include <cstring>

#include "picture.hpp"

namespace starling {
namespace {

using namespace std::string_view_literals;

/// libpng on a file. It reports an error by a jump, which `call` turns into a refusal.
class PngFile {
 public:
  explicit PngFile(const ByteSource& source) : source_(source), stream_(open_stream(source)) {
    const auto fail = [](png_structp png, const char* message) {
      auto& complaint = static_cast<PngFile*>(png_get_error_ptr(png))->complaint_;
      std::strncpy(complaint.data(), message, complaint.size() - 1);
      png_longjmp(png, 1);
    };
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, [](auto...) {});
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) {
      png_destroy_read_struct(&png_, nullptr, nullptr);
      throw std::bad_alloc();
    }
    png_init_io(png_, stream_.get());
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  }
  PngFile(const PngFile&) = delete;
  PngFile& operator=(const PngFile&) = delete;
  ~PngFile() { png_destroy_read_struct(&png_, &info_, nullptr); }

  /// `calls` must hold nothing that has a destructor.
  void call(const std::function<void(png_structp, png_infop)>& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) source_.refuse_as_damaged(complaint_.data());
    calls(png_, info_);
  }

  void read_row(std::span<std::byte> row) {
    call([&](auto png, auto) { png_read_row(png, reinterpret_cast<png_bytep>(row.data()), {}); });
  }

 private:
  const ByteSource& source_;
  Stream stream_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  std::array<char, 200> complaint_{};
};

void ask_for(const ImageInfo& wanted, png_structp png) {
  png_set_expand(png);
  if (wanted.type == SampleType::u8) png_set_strip_16(png);
  if (wanted.type == SampleType::u16 && std::endian::native == std::endian::little) {
    png_set_swap(png);
  }
  if (wanted.channels % 2 == 1) png_set_strip_alpha(png);
  if (wanted.channels == 1) png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
}

}  // namespace

Layout read_png_header(const ByteSource& source) {
  const std::string header = source.text_at(8, 21);
  if (header.size() < 21 || header.substr(4, 4) != "IHDR")
    source.refuse_as_damaged("no PNG header");
  Layout layout;
  const Index colour_type = number_in(header, 17, 1);
  const bool coloured = (colour_type & PNG_COLOR_MASK_COLOR) != 0;
  bool alpha = (colour_type & PNG_COLOR_MASK_ALPHA) != 0;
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
  describe_picture(source, layout, number_in(header, 8, 4), number_in(header, 12, 4));
  if (number_in(header, 20, 1) != PNG_INTERLACE_NONE) {
    require_memory(source, "an interlaced PNG", layout.block_bytes(0));
  }
  return layout;
}

StoredImage decode_png(const ByteSource& source, const Layout& layout,
                       const ImageRequest& request) {
  PngFile file(source);
  const Index row_bytes = layout.block_bytes(0) / layout.height;
  int passes = 1;
  file.call([&](png_structp png, png_infop info) {
    png_read_info(png, info);
    // A transparent colour that libpng rejects leaves every pixel opaque.
    const bool has_alpha = (png_get_color_type(png, info) & PNG_COLOR_MASK_ALPHA) != 0 ||
                           png_get_valid(png, info, PNG_INFO_tRNS) != 0;
    if (layout.info.channels == 4 && !has_alpha) png_set_add_alpha(png, 0xffff, PNG_FILLER_AFTER);
    ask_for(layout.info, png);
    passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    if (std::cmp_not_equal(png_get_rowbytes(png, info), row_bytes)) png_error(png, "odd rows");
  });

  // Each pass of an interlaced picture adds to the rows of those before it.
  Grid<std::byte> whole(passes > 1 ? layout.height : 0, row_bytes);
  for (Index step = 0; step < passes * whole.rows(); ++step) {
    file.read_row(whole.view().row(step % whole.rows()));
  }
  StoredImage image = unpack_rows(layout, request, [&](Index y, std::span<std::byte> row) {
    if (passes == 1) return file.read_row(row);
    std::ranges::copy(whole.view().row(y), row.begin());
  });
  file.call([](auto png, auto) { png_read_end(png, nullptr); });
  return image;
}

}  // namespace starling
