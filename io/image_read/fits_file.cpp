#include "fits_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <sstream>

#include "catalog/fits_header.hpp"

extern "C" {
#include <fitsio2.h>
}

namespace starling {
namespace {

constexpr Index record_bytes = FitsHeader::block_bytes;
constexpr Index card_bytes = FitsHeader::card_bytes;

bool holds_a_length(const std::string& card) {
  std::istringstream value(card.substr(9));
  Index length = -1;
  char next = '/';
  if (!(value >> length)) return false;
  value >> next;
  return length >= 0 && next == '/';
}

/// CFITSIO overruns a buffer when it words its complaint about a longer "integer".
constexpr std::size_t longest_integer = 28;

/// Of the integers that CFITSIO reads by itself from the header of a compressed image.
bool is_overlong_integer(std::string card) {
  const auto starts = [&](const char* keyword) { return card.starts_with(keyword); };
  const auto keywords = {"ZBITPIX", "ZNAXIS", "ZTILE", "ZVAL", "ZDITHER", "ZBLANK", "BLANK "};
  if (std::ranges::none_of(keywords, starts)) return false;
  std::array<char, FLEN_CARD> value{};
  int status = 0;
  fits_parse_value(card.data(), value.data(), nullptr, &status);
  return std::strlen(value.data()) > longest_integer;
}

/// The standard fixes the order of the cards that give a table's size.
void check_table_size(const ByteSource& source, Index offset) {
  const std::string extension = source.text_at(offset, card_bytes);
  if (extension.find("TABLE") >= extension.find('/')) return;
  for (const char* keyword :
       {"BITPIX", "NAXIS", "NAXIS1", "NAXIS2", "PCOUNT", "GCOUNT", "TFIELDS"}) {
    offset += card_bytes;
    const std::string card = source.text_at(offset, card_bytes);
    if (!card.starts_with(fmt::format("{:8}=", keyword)) || !holds_a_length(card)) {
      source.refuse_as_damaged(fmt::format("a table has no valid {}", keyword));
    }
  }
}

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

void FitsFile::check_next_header() const {
  LONGLONG offset = 0;
  call(fits_get_hduaddrll, nullptr, nullptr, &offset);
  if (offset < 0) source_.refuse_as_damaged("an HDU has a negative size");
  if (source_.text_at(offset, 8) != "XTENSION") return;
  check_table_size(source_, offset);
  bool rice = false;
  bool empty_blocks = false;
  for (std::string card; !card.starts_with("END "); offset += card_bytes) {
    card = source_.text_at(offset, card_bytes);
    if (std::ssize(card) < card_bytes || card[0] == '\0') break;
    if (is_overlong_integer(card)) source_.refuse_as_damaged("a number in a header is garbled");
    const bool below_one = std::strtod(&card[9], nullptr) < 1;
    rice |= card.starts_with("ZCMPTYPE") && card.find("RICE") != std::string::npos;
    empty_blocks |= card.starts_with("ZVAL1 ") && below_one;
    if (card.starts_with("ZTILE") && below_one) source_.refuse_as_damaged("its tiles have no size");
  }
  if (rice && empty_blocks) source_.refuse_as_damaged("its Rice blocks have no size");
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
  std::array<char, FLEN_CARD> written{};
  int status = 0;
  fits_read_keyword(fits_, keyword.c_str(), written.data(), nullptr, &status);
  if (std::strlen(written.data()) > longest_integer) return std::nullopt;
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

}  // namespace starling
