// TIFF's LZW, the compression of most large mosaics. Every string in the dictionary is already in
// the output, so an entry is a place and a length, and a code is decoded by one wide copy.

#include <cstring>

#include "stored_image.hpp"

namespace starling {
namespace {

constexpr unsigned clear_code = 256;
constexpr unsigned end_code = 257;
constexpr unsigned first_free_code = 258;
constexpr unsigned narrowest_code = 9;
constexpr unsigned widest_code = 12;
constexpr unsigned code_count = 1U << widest_code;
constexpr std::size_t stride = Codec::slack;

/// Reads codes, most significant bit first. The input ends with an `end_code`, written or not.
class CodeReader {
 public:
  explicit CodeReader(std::span<const std::byte> input)
      : input_(input.data()), bits_(narrow<std::size_t>(8 * Index{std::ssize(input)})) {}

  unsigned next(unsigned width) {
    std::uint32_t word = 0;
    if (position_ + 32 <= bits_) [[likely]] {
      std::memcpy(&word, input_ + position_ / 8, 4);
    } else if (position_ + width <= bits_) {
      word = last_bytes(input_ + position_ / 8, bits_ / 8 - position_ / 8);
    } else {
      return end_code;
    }
    const unsigned code = __builtin_bswap32(word) << (position_ % 8) >> (32 - width);
    position_ += width;
    return code;
  }

  std::size_t bits_left() const { return bits_ - position_; }

 private:
  static std::uint32_t last_bytes(const std::byte* bytes, std::size_t count) {
    std::uint32_t word = 0;
    std::memcpy(&word, bytes, std::min(count, sizeof word));
    return word;
  }

  const std::byte* input_;
  std::size_t bits_;
  std::size_t position_ = 0;
};

class LzwCodec final : public Codec {
 public:
  explicit LzwCodec(const StoredImage& stored) : Codec(stored) {
    for (unsigned code = 0; code < clear_code; ++code) {
      alphabet_[code] = static_cast<std::byte>(code);
      strings_[code] = {&alphabet_[code], 1};
    }
  }

 private:
  struct String {
    const std::byte* start;
    std::size_t length;
  };

  void decompress(Index block, std::span<std::byte> rows) override {
    const ByteSource& source = *image().source;
    const bool may_be_padded = image().layout.block_region(block).rows.end == image().layout.height;
    if (!expand(CodeReader(source.fetch(image().extent_of(block), input_)), rows, may_be_padded)) {
      source.refuse_as_damaged("bad LZW data in strip or tile " + std::to_string(block));
    }
  }

  /// The string may end with the first byte of its own copy, so that byte goes first.
  static void copy_string(const std::byte* from, std::size_t length, std::byte* to) {
    *to = *from;
    std::size_t done = 0;
    do {
      std::array<std::byte, stride> bytes;
      std::memcpy(bytes.data(), from + done, stride);
      std::memcpy(to + done, bytes.data(), stride);
    } while ((done += stride) < length);
  }

  bool expand(CodeReader codes, std::span<std::byte> output, bool may_be_padded) {
    std::byte* out = output.data();
    std::byte* const end = out + output.size();
    unsigned free_code = first_free_code;
    unsigned width = narrowest_code;
    while (out < end) {
      const unsigned code = codes.next(width);
      if (code - clear_code < 2 || code >= free_code) [[unlikely]] {
        if (code != clear_code) return false;
        free_code = first_free_code;
        width = narrowest_code;
        continue;
      }
      const auto [start, length] = strings_[code];
      const std::size_t fitting = std::min<std::size_t>(length, end - out);
      copy_string(start, fitting, out);
      // The new entry is this string and the first byte of the next, which will lie right after it.
      if (free_code < code_count) [[likely]] {
        strings_[free_code++] = {out, length + 1};
        if (free_code == 1U << width && width < widest_code) [[unlikely]] {
          ++width;
        }
      }
      out += fitting;
    }
    // LZW has no checksum, but damage seldom leaves the length as it was. Some programs write the
    // end code a bit too narrow or not at all, so the last few bytes are not looked at.
    return may_be_padded || codes.bits_left() < 32 || codes.next(width) - clear_code < 2;
  }

  std::array<std::byte, clear_code + stride> alphabet_{};
  std::array<String, code_count> strings_{};
  Buffer input_;
};

}  // namespace

std::unique_ptr<Codec> open_lzw_codec(const StoredImage& image) {
  return std::make_unique<LzwCodec>(image);
}

}  // namespace starling
