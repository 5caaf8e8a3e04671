// TIFF's Deflate. libtiff accepts a stream that is too long for its strip, checksum unseen, and
// that is how half of all damage shows.

#include <libdeflate.h>

#include "stored_image.hpp"

namespace starling {
namespace {

constexpr Index most_padding = Index{64} << 20;

class DeflateCodec final : public Codec {
 public:
  explicit DeflateCodec(const StoredImage& stored) : Codec(stored) {
    if (!inflater_) throw std::bad_alloc();
  }

 private:
  void decompress(Index block, std::span<std::byte> rows) override {
    const ByteSource& source = *image().source;
    const std::span<const std::byte> input = source.fetch(image().extent_of(block), input_);
    std::span<std::byte> output = rows;
    std::size_t size = 0;
    const auto inflate = [&] {
      return libdeflate_zlib_decompress(inflater_.get(), input.data(), input.size(), output.data(),
                                        output.size(), &size);
    };
    libdeflate_result result = inflate();
    // A block at the bottom may have rows beyond the image's last.
    for (Index padding = std::clamp<Index>(std::ssize(rows), 1 << 18, most_padding);
         result == LIBDEFLATE_INSUFFICIENT_SPACE && padding <= most_padding; padding *= 2) {
      output = padded_.sized(std::ssize(rows) + padding);
      result = inflate();
    }
    if (result != LIBDEFLATE_SUCCESS || size < rows.size()) {
      source.refuse_as_damaged("bad Deflate data in strip or tile " + std::to_string(block));
    }
    if (output.data() != rows.data()) std::copy_n(output.begin(), rows.size(), rows.begin());
  }

  std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater_{
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor};
  Buffer input_;
  Buffer padded_;
};

}  // namespace

std::unique_ptr<Codec> open_deflate_codec(const StoredImage& image) {
  return std::make_unique<DeflateCodec>(image);
}

}  // namespace starling
