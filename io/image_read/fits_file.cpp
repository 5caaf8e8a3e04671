#include "fits_file.hpp"

#include <fmt/core.h>

#include <cstring>
#include <map>
#include <mutex>

#include "stored_image.hpp"

extern "C" {
#include <fitsio2.h>
}

namespace starling {
namespace {

constexpr Index record_bytes = 2880;

}  // namespace

Extent whole_fits_records(Extent extent, const ByteSource& source) {
  const Index begin = extent.offset / record_bytes * record_bytes;
  return {begin, std::min(round_up(extent.end(), record_bytes), source.size()) - begin};
}

/// An input driver for CFITSIO, whose "files" are the numbers of the open FitsFiles.
struct FitsFile::Driver {
  static inline std::mutex mutex;
  static inline std::map<int, FitsFile*> files;
  static inline int last_handle = 0;

  static int enrol(FitsFile* file) {
    const std::scoped_lock lock(mutex);
    if (last_handle == 0) {
      std::string prefix = "starling://";
      fits_init_cfitsio();
      fits_register_driver(prefix.data(), nullptr, nullptr, nullptr, nullptr, nullptr, nullptr,
                           open, nullptr, nullptr, close, nullptr, size, nullptr, seek, read,
                           nullptr);
    }
    files[++last_handle] = file;
    return last_handle;
  }

  static FitsFile& file(int handle) {
    const std::scoped_lock lock(mutex);
    return *files[handle];
  }

  static int open(char* name, int /*mode*/, int* handle) {
    *handle = static_cast<int>(std::strtol(name, nullptr, 10));
    return 0;
  }

  static int close(int handle) {
    const std::scoped_lock lock(mutex);
    files.erase(handle);
    return 0;
  }

  /// Many programs leave out the padding of the last record, so it is made up here.
  static int size(int handle, LONGLONG* bytes) {
    *bytes = round_up(file(handle).size(), record_bytes);
    return 0;
  }

  static int seek(int handle, LONGLONG offset) {
    file(handle).position_ = offset;
    return offset < 0 ? SEEK_ERROR : 0;
  }

  static int read(int handle, void* data, long count) {
    FitsFile& self = file(handle);
    const Extent extent{self.position_, std::min<Index>(count, self.size() - self.position_)};
    if (extent.size <= 0 || count - extent.size >= record_bytes) return END_OF_FILE;
    const std::span bytes(static_cast<std::byte*>(data), static_cast<std::size_t>(extent.size));
    try {
      const bool recorded = self.preamble_ != nullptr && self.preamble_->find(extent);
      (recorded ? *self.preamble_ : self.source_).read_at(extent.offset, bytes);
    } catch (...) {
      self.read_failure_ = std::current_exception();
      return READ_ERROR;
    }
    std::fill_n(bytes.data() + bytes.size(), count - extent.size, std::byte{});
    self.position_ += count;
    return 0;
  }
};

FitsFile::FitsFile(const ByteSource& source, const Excerpt* preamble)
    : source_(source), preamble_(preamble) {
  const std::string name = fmt::format("starling://{}", Driver::enrol(this));
  int status = 0;
  // CFITSIO searches its table of open files without a lock of its own.
  static std::mutex opening;
  const std::scoped_lock lock(opening);
  if (fits_open_file(&fits_, name.c_str(), READONLY, &status) != 0) fail(status);
}

FitsFile::~FitsFile() {
  int status = 0;
  fits_close_file(fits_, &status);
}

Index FitsFile::size() const {
  return (preamble_ != nullptr ? *preamble_ : source_).size();
}

bool FitsFile::move_to(Index hdu) const {
  int status = 0;
  fits_movabs_hdu(fits_, narrow<int>(hdu + 1), nullptr, &status);
  if (status != 0 && status != END_OF_FILE && status != UNKNOWN_REC) fail(status);
  return status == 0;
}

bool FitsFile::is_tile_compressed() const {
  int status = 0;
  return fits_is_compressed_image(fits_, &status) != 0;
}

bool FitsFile::read_keyword(int type, const std::string& keyword, void* value) const {
  int status = 0;
  return fits_read_key(fits_, type, keyword.c_str(), value, nullptr, &status) == 0;
}

std::optional<double> FitsFile::number(const std::string& keyword) const {
  double value = 0;
  return read_keyword(TDOUBLE, keyword, &value) ? std::optional(value) : std::nullopt;
}

std::optional<Index> FitsFile::integer(const std::string& keyword) const {
  LONGLONG value = 0;
  return read_keyword(TLONGLONG, keyword, &value) ? std::optional<Index>(value) : std::nullopt;
}

std::string FitsFile::text(const std::string& keyword) const {
  std::array<char, FLEN_VALUE> value{};
  return read_keyword(TSTRING, keyword, value.data()) ? value.data() : "";
}

int FitsFile::column(std::string name) const {
  int number = 0;
  int status = 0;
  return fits_get_colnum(fits_, CASEINSEN, name.data(), &number, &status) == 0 ? number : 0;
}

void FitsFile::fail(int status) const {
  if (read_failure_) std::rethrow_exception(read_failure_);
  std::array<char, FLEN_STATUS> cause{};
  fits_get_errstatus(status, cause.data());
  source_.refuse_as_damaged(cause.data());
}

namespace {

/// Gives the tiles of a compressed image as native samples, already scaled.
class CfitsioCodec final : public Codec {
 public:
  explicit CfitsioCodec(const StoredImage& stored)
      : Codec(stored),
        preamble_(stored.source->path(), stored.preamble),
        file_(*stored.source, &preamble_) {
    file_.move_to(stored.layout.info.place);
    std::ranges::fill(axes_, 1);
    file_.call(fits_get_img_size, int{most_fits_axes}, axes_.data());
  }

 private:
  using Corner = std::array<long, most_fits_axes>;

  void decompress(Index block, std::span<std::byte> rows) override {
    const Layout& layout = image().layout;
    const Region region = layout.block_region(block);
    Corner first{narrow<long>(region.columns.begin + 1), narrow<long>(region.rows.begin + 1)};
    Corner last{narrow<long>(region.columns.end), narrow<long>(region.rows.end)};
    Corner steps{1, 1};
    Index plane = layout.codec_place + block / (layout.blocks_across() * layout.blocks_down());
    for (int axis = 2; axis < most_fits_axes; plane /= axes_[axis++]) {
      first[axis] = last[axis] = narrow<long>(plane % axes_[axis] + 1);
      steps[axis] = 1;
    }
    const SampleType type = layout.info.type;
    const int code = type == SampleType::u8 ? TBYTE : type == SampleType::u16 ? TUSHORT : TFLOAT;
    float blank = std::numeric_limits<float>::quiet_NaN();
    int any_blank = 0;
    file_.call(fits_read_subset, code, first.data(), last.data(), steps.data(),
               code == TFLOAT ? &blank : nullptr, rows.data(), &any_blank);

    // A tile at the right edge comes without its padding.
    const Index packed = region.columns.size() * size_of(type);
    const Index padded = layout.block_row_bytes();
    for (Index row = region.rows.size() - 1; row > 0 && packed < padded; --row) {
      std::memmove(rows.data() + row * padded, rows.data() + row * packed,
                   narrow<std::size_t>(packed));
    }
  }

  Excerpt preamble_;
  FitsFile file_;
  Corner axes_{};
};

}  // namespace

std::unique_ptr<Codec> open_cfitsio_codec(const StoredImage& image) {
  return std::make_unique<CfitsioCodec>(image);
}

}  // namespace starling
