#include "image_write/mask_deflate.hpp"

#include <libdeflate.h>

#include <array>
#include <cstring>

namespace starling {
namespace {

/// Bits in the order of RFC 1951, the first in the lowest place.
struct Code {
  std::uint32_t bits = 0;
  std::uint32_t length = 0;

  constexpr Code operator+(Code next) const {
    return {bits | next.bits << length, length + next.length};
  }
};

// The block's Huffman code has five symbols. A run is a length, its extra bits, and distance 1.
constexpr Code black{0b0, 1};
constexpr Code white{0b01, 2};
constexpr Code end_of_block{0b0111, 4};
constexpr Code run_of_32 = Code{0b011, 3} + Code{32 - 31, 2} + Code{0, 1};
constexpr Code run_of_256 = Code{0b1111, 4} + Code{256 - 227, 5} + Code{0, 1};

/// The codes of eight pixels, by a byte with one bit for each.
constexpr std::array<Code, 256> octets = [] {
  std::array<Code, 256> codes{};
  for (std::size_t octet = 0; octet < codes.size(); ++octet) {
    for (int pixel = 0; pixel < 8; ++pixel)
      codes[octet] = codes[octet] + ((octet >> pixel & 1) != 0 ? white : black);
  }
  return codes;
}();

/// Writes eight bytes at a time, so its memory must have that many to spare.
class BitWriter {
 public:
  explicit BitWriter(std::byte* start) : next_(start) {}

  void put(Code code) {
    waiting_ |= std::uint64_t{code.bits} << count_;
    count_ += code.length;
    std::memcpy(next_, &waiting_, sizeof(waiting_));
    next_ += count_ / 8;
    waiting_ >>= count_ & ~7U;
    count_ %= 8;
  }
  void fill_byte() { put({0, (8 - count_) % 8}); }
  const std::byte* end() const { return next_; }

 private:
  std::byte* next_;
  std::uint64_t waiting_ = 0;
  std::uint32_t count_ = 0;
};

void put_header(BitWriter& out) {
  constexpr Code one{0b00, 2};
  constexpr Code two{0b011, 3};
  constexpr Code three{0b111, 3};
  constexpr Code four{0b10, 2};
  const auto unused = [](std::uint32_t symbols) { return Code{0b01, 2} + Code{symbols - 11, 7}; };
  out.put({0x0178, 16});
  // The last block, with its own code: 285 literals and lengths, 2 distances, 18 code lengths.
  out.put(Code{1, 1} + Code{2, 2} + Code{285 - 257, 5} + Code{2 - 1, 5} + Code{18 - 4, 4});
  for (const std::uint32_t length : {0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0, 2, 0, 3, 0, 3, 0, 2})
    out.put({length, 3});
  // The lengths of symbols 0, 255, 256, 272 and 284, and of the two distances.
  for (const Code code :
       {one, unused(138), unused(116), two, four, unused(15), three, unused(11), four, one, one})
    out.put(code);
}

/// 32 pixels.
using Stretch = std::array<std::uint64_t, 4>;
constexpr std::uint64_t low_bits = 0x0101'0101'0101'0101;

Stretch stretch_at(const std::byte* pixels) {
  Stretch stretch;
  std::memcpy(stretch.data(), pixels, sizeof(stretch));
  return stretch;
}

/// How many of the next stretches, up to eight, only repeat the pixel before them.
std::size_t repeats_at(std::span<const std::byte> pixels, std::size_t at) {
  if (at == 0) return 0;
  const std::uint64_t same = low_bits * std::to_integer<std::uint8_t>(pixels[at - 1]);
  std::size_t count = 0;
  for (; count < 8 && at + sizeof(Stretch) <= pixels.size(); ++count, at += sizeof(Stretch)) {
    const Stretch words = stretch_at(&pixels[at]);
    if (((words[0] ^ same) | (words[1] ^ same) | (words[2] ^ same) | (words[3] ^ same)) != 0) break;
  }
  return count;
}

bool put_pixels(BitWriter& out, std::span<const std::byte> pixels) {
  // The product gathers the low bit of each byte in its top byte.
  const auto code_of = [](std::uint64_t word) {
    return octets[static_cast<std::size_t>((word & low_bits) * 0x0102'0408'1020'4080 >> 56)];
  };
  std::size_t at = 0;
  while (at + sizeof(Stretch) <= pixels.size()) {
    if (const std::size_t repeats = repeats_at(pixels, at); repeats > 0) {
      for (std::size_t k = 0; k < repeats % 8; ++k) out.put(run_of_32);
      if (repeats == 8) out.put(run_of_256);
      at += repeats * sizeof(Stretch);
      continue;
    }
    const Stretch words = stretch_at(&pixels[at]);
    for (const std::uint64_t word : words) {
      if ((word & low_bits) * 255 != word) return false;
    }
    out.put(code_of(words[0]) + code_of(words[1]));
    out.put(code_of(words[2]) + code_of(words[3]));
    at += sizeof(Stretch);
  }
  for (const std::byte pixel : pixels.subspan(at)) {
    if (pixel != std::byte{0} && pixel != std::byte{255}) return false;
    out.put(pixel == std::byte{0} ? black : white);
  }
  return true;
}

}  // namespace

std::optional<Bytes> deflate_mask(std::span<const std::byte> pixels) {
  Bytes stream(pixels.size() / 4 + 64);
  BitWriter out(stream.data());
  put_header(out);
  if (!put_pixels(out, pixels)) return std::nullopt;
  out.put(end_of_block);
  out.fill_byte();
  out.put({__builtin_bswap32(libdeflate_adler32(1, pixels.data(), pixels.size())), 32});
  stream.resize(static_cast<std::size_t>(out.end() - stream.data()));
  return stream;
}

}  // namespace starling
