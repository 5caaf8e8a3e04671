#include <cstring>
#include <limits>

#include "catalog/fits_header.hpp"
#include "image_write/formats.hpp"

namespace starling {
namespace {

std::uint8_t as_stored(std::uint8_t value) {
  return value;
}

// FITS has only signed 16-bit integers, so these are stored less 32768, which BZERO adds back.
std::uint16_t as_stored(std::uint16_t value) {
  return __builtin_bswap16(value ^ 0x8000);
}

std::uint32_t as_stored(std::uint32_t float_bits) {
  return __builtin_bswap32(float_bits);
}

/// The band's rows of each colour in turn, big-endian.
template <class Word>
Bytes encode_words(const ImageInfo& info, View<const std::byte> rows) {
  constexpr Index size = sizeof(Word);
  const Index colours = info.colours();
  const Index width = info.width;
  const Index step = info.channels * size;
  Bytes planes(narrow<std::size_t>(colours * rows.rows() * width * size));
#pragma omp parallel for schedule(static)
  for (Index line = 0; line < colours * rows.rows(); ++line) {
    const std::byte* from = &rows(line % rows.rows(), line / rows.rows() * size);
    std::byte* to = planes.data() + line * width * size;
    for (Index x = 0; x < width; ++x, from += step, to += size) {
      Word word;
      std::memcpy(&word, from, size);
      word = as_stored(word);
      std::memcpy(to, &word, size);
    }
  }
  return planes;
}

Bytes encode_fits(const ImageInfo& info, View<const std::byte> rows) {
  if (info.type == SampleType::u8) return encode_words<std::uint8_t>(info, rows);
  if (info.type == SampleType::u16) return encode_words<std::uint16_t>(info, rows);
  return encode_words<std::uint32_t>(info, rows);
}

std::string fits_header(const ImageInfo& info, const KeptHeader& kept) {
  std::string header;
  const auto card = [&](const char* keyword, auto value) { header += fits_card(keyword, value); };
  card("SIMPLE", "T");
  card("BITPIX", info.type == SampleType::f32 ? -32 : 8 * size_of(info.type));
  card("NAXIS", info.colours() == 1 ? 2 : 3);
  card("NAXIS1", info.width);
  card("NAXIS2", info.height);
  if (info.colours() > 1) card("NAXIS3", info.colours());
  if (!kept.extensions.empty()) card("EXTEND", "T");
  if (info.type == SampleType::u16) {
    card("BSCALE", 1);
    card("BZERO", 32768);
  }
  if (info.blank && info.type != SampleType::f32) {
    card("BLANK", static_cast<int>(*info.blank) - (info.type == SampleType::u16 ? 32768 : 0));
  }
  return ended_header(header + kept.cards);
}

class FitsWriter final : public ImageWriter {
 public:
  FitsWriter(OutputFile& file, const ImageInfo& info, Index /*band_rows*/)
      : file_(file),
        info_(info),
        colours_(info.colours()),
        plane_bytes_(info.width * info.height * size_of(info.type)) {
    write_header({});
  }

  void keep(const KeptHeader& kept) override { write_header(kept); }

  void append(std::span<const std::byte> encoded_band) override {
    const std::size_t part = encoded_band.size() / static_cast<std::size_t>(colours_);
    for (Index colour = 0; colour < colours_; ++colour) {
      file_.write_at(data_start_ + colour * plane_bytes_ + filled_, encoded_band.first(part));
      encoded_band = encoded_band.subspan(part);
    }
    filled_ += static_cast<Index>(part);
  }

  void finish() override {
    const Index size = colours_ * plane_bytes_;
    file_.write(Bytes(static_cast<std::size_t>(round_up(size, FitsHeader::block_bytes) - size)));
    if (!extensions_.empty()) file_.write(extensions_);
  }

  void save(ByteWriter& state) const override { state.put(filled_); }
  void restore(ByteReader& state) override { filled_ = state.get<Index>(); }

 private:
  void write_header(const KeptHeader& kept) {
    const std::string header = fits_header(info_, kept);
    file_.write_at(0, std::as_bytes(std::span(header)));
    data_start_ = std::ssize(header);
    extensions_ = kept.extensions;
  }

  OutputFile& file_;
  ImageInfo info_;
  std::string extensions_;
  Index data_start_ = 0;
  Index colours_;
  Index plane_bytes_;
  Index filled_ = 0;  // of each plane
};

}  // namespace

const WrittenFormat written_fits{"FITS",          "encode_fits",
                                 SampleType::f32, std::numeric_limits<Index>::max(),
                                 encode_fits,     open_writer<FitsWriter>};

}  // namespace starling
