// libpng compresses on one thread of one rank. Here each piece of the image is deflated by itself
// and ends on a byte boundary, so that the pieces join into the one zlib stream that PNG asks for.
#define ZLIB_CONST
#include <zlib.h>

#include <array>

#include <starling/bytes.hpp>

#include "image_write/formats.hpp"

namespace starling {
namespace {

constexpr Index piece_bytes = 256 << 10;

const Bytef* zlib_bytes(std::span<const std::byte> bytes) {
  return reinterpret_cast<const Bytef*>(bytes.data());
}

std::uint32_t big_endian(std::integral auto value) {
  return __builtin_bswap32(narrow<std::uint32_t>(value));
}

Bytes chunk_of(std::string_view type, std::span<const std::byte> contents) {
  Bytes chunk(contents.size() + 12);
  const std::uint32_t length = big_endian(contents.size());
  std::memcpy(chunk.data(), &length, 4);
  std::memcpy(chunk.data() + 4, type.data(), 4);
  std::ranges::copy(contents, chunk.begin() + 8);
  const std::uint32_t crc = big_endian(crc32_z(0, zlib_bytes(chunk) + 4, contents.size() + 4));
  std::memcpy(chunk.data() + 8 + contents.size(), &crc, 4);
  return chunk;
}

/// The rows under the Sub filter, the one that needs nothing from the row above.
Bytes scanlines_of(const ImageInfo& info, View<const std::byte> rows) {
  const auto pixel = static_cast<std::size_t>(info.channels * size_of(info.type));
  const auto length = static_cast<std::size_t>(rows.columns());
  const std::size_t swap = info.type == SampleType::u16 ? 1 : 0;
  Bytes lines(narrow<std::size_t>(rows.rows() * (rows.columns() + 1)));
  auto* line = reinterpret_cast<std::uint8_t*>(lines.data());
  for (Index y = 0; y < rows.rows(); ++y, line += length) {
    const Bytef* row = zlib_bytes(rows.row(y));
    *line++ = 1;
    for (std::size_t x = 0; x < pixel; ++x) line[x ^ swap] = row[x];
    for (std::size_t x = pixel; x < length; ++x) {
      line[x ^ swap] = static_cast<std::uint8_t>(row[x] - row[x - pixel]);
    }
  }
  return lines;
}

Bytes deflated_piece(std::span<const std::byte> lines) {
  Bytes deflated(lines.size() + lines.size() / 4 + 64);
  z_stream stream{};
  if (deflateInit2(&stream, 1, Z_DEFLATED, -MAX_WBITS, 8, Z_RLE) != Z_OK) throw std::bad_alloc();
  stream.next_in = zlib_bytes(lines);
  stream.avail_in = static_cast<uInt>(lines.size());
  stream.next_out = reinterpret_cast<Bytef*>(deflated.data());
  stream.avail_out = static_cast<uInt>(deflated.size());
  deflate(&stream, Z_SYNC_FLUSH);
  deflated.resize(stream.total_out);
  deflateEnd(&stream);
  return deflated;
}

Bytes encode_png(const ImageInfo& info, View<const std::byte> rows) {
  return encode_pieces(rows, divide_up(piece_bytes, info.row_bytes()), [&](auto piece) {
    const Bytes lines = scanlines_of(info, piece);
    ByteWriter encoded;
    encoded.put(static_cast<std::uint32_t>(adler32_z(1, zlib_bytes(lines), lines.size())));
    encoded.put(narrow<std::int32_t>(lines.size()));
    encoded.put_all(chunk_of("IDAT", deflated_piece(lines)));
    return encoded.take();
  });
}

class PngWriter final : public ImageWriter {
 public:
  PngWriter(OutputFile& file, const ImageInfo& info, Index /*band_rows*/) : file_(file) {
    constexpr std::array<std::uint8_t, 4> colour_types{0, 4, 2, 6};
    constexpr std::array<std::uint8_t, 2> zlib_header{0x78, 0x01};
    ByteWriter header;
    header.put(big_endian(info.width));
    header.put(big_endian(info.height));
    header.put(static_cast<std::uint8_t>(8 * size_of(info.type)));
    header.put(colour_types.at(info.channels - 1));
    header.put(std::array<std::uint8_t, 3>{});  // deflate, the usual filters, no interlacing
    file_.write("\x89PNG\r\n\x1a\n");
    file_.write(chunk_of("IHDR", header.take()));
    file_.write(chunk_of("IDAT", std::as_bytes(std::span(zlib_header))));
  }

  void append(std::span<const std::byte> encoded_band) override {
    for (ByteReader pieces(encoded_band); !pieces.done();) {
      ByteReader piece(pieces.get_bytes());
      const auto adler = piece.get<std::uint32_t>();
      adler_ = adler32_combine(adler_, adler, piece.get<std::int32_t>());
      file_.write(piece.get_bytes());
    }
  }

  void finish() override {
    constexpr std::array<std::uint8_t, 2> empty_last_block{0x03, 0x00};
    ByteWriter end;
    end.put(empty_last_block);
    end.put(big_endian(adler_));
    file_.write(chunk_of("IDAT", end.take()));
    file_.write(chunk_of("IEND", {}));
  }

  void save(ByteWriter& state) const override { state.put(static_cast<std::uint32_t>(adler_)); }
  void restore(ByteReader& state) override { adler_ = state.get<std::uint32_t>(); }

 private:
  OutputFile& file_;
  uLong adler_ = 1;
};

}  // namespace

// The side is the most that libpng, and so nearly every program, reads.
const WrittenFormat written_png{"PNG",     "encode_png", SampleType::u16,
                                1'000'000, encode_png,   open_writer<PngWriter>};

}  // namespace starling
