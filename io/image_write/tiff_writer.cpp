#include <fmt/core.h>
#include <libdeflate.h>
#include <tiffio.h>

#include <array>
#include <cerrno>
#include <exception>

#include <starling/bytes.hpp>

#include "image_write/formats.hpp"
#include "image_write/mask_deflate.hpp"

namespace starling {
namespace {

constexpr std::size_t trial_bytes = 512;

/// A strip is one row if that is long enough to compress well, and otherwise a whole band.
Index strip_rows(const ImageInfo& info, Index band_rows) {
  return info.row_bytes() >= 8192 ? 1 : band_rows;
}

template <int level>
Bytes deflate(std::span<const std::byte> bytes) {
  thread_local const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)>
      compressor(libdeflate_alloc_compressor(level), libdeflate_free_compressor);
  if (!compressor) throw std::bad_alloc();
  Bytes deflated(libdeflate_zlib_compress_bound(compressor.get(), bytes.size()));
  deflated.resize(libdeflate_zlib_compress(compressor.get(), bytes.data(), bytes.size(),
                                           deflated.data(), deflated.size()));
  return deflated;
}

/// Masks and drawings shrink many times over, and quickly. Photographs barely shrink and take far
/// longer than any filter, so they are stored as they are. Few different bytes tell the first kind.
bool worth_compressing(std::span<const std::byte> strip) {
  const std::size_t step = strip.size() / trial_bytes / 6 * 6 + 1;  // meets every channel
  std::array<std::size_t, 256> counts{};
  std::size_t seen = 0;
  for (std::size_t at = 0; at < strip.size(); at += step, ++seen) {
    ++counts[std::to_integer<std::size_t>(strip[at])];
  }
  std::ranges::partial_sort(counts, counts.begin() + 2, std::greater());
  return 4 * (counts[0] + counts[1]) >= 3 * seen;
}

Bytes encode_strip(View<const std::byte> rows) {
  Grid<std::byte> packed;
  std::span<const std::byte> strip = rows.row(0);
  if (rows.rows() > 1) {
    packed.reshape(rows.rows(), rows.columns());
    copy(rows, packed.view());
    strip = packed.values();
  }
  if (!worth_compressing(strip)) return deflate<0>(strip);
  std::optional<Bytes> mask = deflate_mask(strip);
  return mask ? std::move(*mask) : deflate<1>(strip);
}

Bytes encode_tiff(const ImageInfo& info, View<const std::byte> rows) {
  return encode_pieces(rows, strip_rows(info, rows.rows()), encode_strip);
}

int stay_silent(TIFF*, void*, const char*, const char*, va_list) {
  return 1;
}

/// libtiff's way to an OutputFile.
struct Outlet {
  OutputFile& file;
  Index position = 0;
  Index end = 0;
  bool muted = false;  ///< While libtiff is told of strips that the file has already.
  std::exception_ptr failure = nullptr;

  static Outlet& of(thandle_t handle) { return *static_cast<Outlet*>(handle); }

  static tmsize_t write(thandle_t handle, void* bytes, tmsize_t count) {
    Outlet& self = of(handle);
    try {
      const auto* first = static_cast<const std::byte*>(bytes);
      if (!self.muted) self.file.write_at(self.position, {first, first + count});
    } catch (...) {
      self.failure = std::current_exception();
      return -1;
    }
    self.end = std::max(self.end, self.position += count);
    return count;
  }

  static toff_t seek(thandle_t handle, toff_t offset, int origin) {
    Outlet& self = of(handle);
    const Index base = origin == SEEK_SET ? 0 : origin == SEEK_CUR ? self.position : self.end;
    return static_cast<toff_t>(self.position = base + static_cast<Index>(offset));
  }

  [[noreturn]] void fail() const {
    if (failure) std::rethrow_exception(failure);
    errno = 0;
    file.fail();
  }
};

TIFF* create(Outlet& outlet, const ImageInfo& info) {
  // The margin covers the strips' own framing and the table of their places.
  const bool big = info.height * (info.row_bytes() + 32) > 4'200'000'000;
  TIFFOpenOptions* options = TIFFOpenOptionsAlloc();
  if (options == nullptr) throw std::bad_alloc();
  TIFFOpenOptionsSetErrorHandlerExtR(options, stay_silent, nullptr);
  TIFFOpenOptionsSetWarningHandlerExtR(options, stay_silent, nullptr);
  TIFF* tiff = TIFFClientOpenExt(
      "", big ? "w8" : "w", &outlet, [](thandle_t, void*, tmsize_t) { return tmsize_t{0}; },
      Outlet::write, Outlet::seek, [](thandle_t) { return 0; },
      [](thandle_t handle) { return static_cast<toff_t>(Outlet::of(handle).end); }, nullptr,
      nullptr, options);
  TIFFOpenOptionsFree(options);
  return tiff;
}

class TiffWriter final : public ImageWriter {
 public:
  TiffWriter(OutputFile& file, const ImageInfo& info, Index band_rows)
      : outlet_{file}, tiff_(create(outlet_, info), TIFFClose) {
    if (!tiff_) outlet_.fail();
    set(TIFFTAG_IMAGEWIDTH, info.width);
    set(TIFFTAG_IMAGELENGTH, info.height);
    set(TIFFTAG_ROWSPERSTRIP, std::min(strip_rows(info, band_rows), info.height));
    set(TIFFTAG_SAMPLESPERPIXEL, info.channels);
    set(TIFFTAG_BITSPERSAMPLE, 8 * size_of(info.type));
    set(TIFFTAG_SAMPLEFORMAT,
        info.type == SampleType::f32 ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT);
    set(TIFFTAG_PHOTOMETRIC, info.colours() == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
    set(TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    set(TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
    if (info.channels > info.colours()) {
      const std::uint16_t alpha = EXTRASAMPLE_UNASSALPHA;
      TIFFSetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, 1, &alpha);
    }
    if (info.blank) declare_blank(*info.blank);
  }

  // libtiff would complete an unfinished file, which a later run may be about to continue.
  ~TiffWriter() override { outlet_.muted = true; }

  void append(std::span<const std::byte> encoded_band) override {
    for (ByteReader strips(encoded_band); !strips.done();) add_strip(strips.get_bytes());
  }

  void finish() override {
    if (TIFFWriteDirectory(tiff_.get()) == 0) outlet_.fail();
  }

  void save(ByteWriter& state) const override { state.put_all(strip_bytes_); }

  void restore(ByteReader& state) override {
    outlet_.muted = true;
    Bytes stand_in;
    for (const Index size : state.get_all<Index>()) {
      stand_in.resize(narrow<std::size_t>(size));
      add_strip(stand_in);
    }
    outlet_.muted = false;
  }

 private:
  void declare_blank(double blank) {
    static const TIFFFieldInfo nodata{TIFFTAG_GDAL_NODATA,
                                      TIFF_VARIABLE,
                                      TIFF_VARIABLE,
                                      TIFF_ASCII,
                                      FIELD_CUSTOM,
                                      1,
                                      0,
                                      const_cast<char*>("GDAL_NODATA")};
    TIFFMergeFieldInfo(tiff_.get(), &nodata, 1);  // Newer versions of libtiff know it already.
    TIFFSetField(tiff_.get(), TIFFTAG_GDAL_NODATA, fmt::format("{}", blank).c_str());
  }

  void add_strip(std::span<const std::byte> strip) {
    if (TIFFWriteRawStrip(tiff_.get(), narrow<std::uint32_t>(strip_bytes_.size()),
                          const_cast<std::byte*>(strip.data()), std::ssize(strip)) < 0) {
      outlet_.fail();
    }
    strip_bytes_.push_back(std::ssize(strip));
  }

  void set(std::uint32_t tag, Index value) {
    TIFFSetField(tiff_.get(), tag, narrow<std::uint32_t>(value));
  }

  Outlet outlet_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_;
  std::vector<Index> strip_bytes_;
};

}  // namespace

const WrittenFormat written_tiff{"TIFF",      "encode_tiff", SampleType::f32,
                                 0xffff'ffff, encode_tiff,   open_writer<TiffWriter>};

}  // namespace starling
