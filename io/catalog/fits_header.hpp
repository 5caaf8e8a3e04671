#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <starling/input_file.hpp>

namespace starling {

/// The whole of `text`, spaces aside, as a finite number. Fortran's D may stand for E.
std::optional<double> number_from(std::string_view text);

/// Whether a keyword matches any of the shell patterns.
bool is_like(std::string_view keyword, std::initializer_list<const char*> patterns);

/// The card for a value that needs no quotes: a number, or T or F.
std::string fits_card(std::string_view keyword, std::string_view value);
std::string fits_card(std::string_view keyword, Index value);

/// A header as a file holds it: the cards, END, and spaces up to a whole block.
std::string ended_header(std::string cards);

/// The cards of a FITS header.
class FitsHeader {
 public:
  static constexpr std::size_t card_bytes = 80;
  static constexpr Index block_bytes = 2880;

  /// That of an HDU, counted from 0, of a FITS file that may be gzipped. Only as much of the file
  /// is unpacked as precedes it.
  static FitsHeader read(const InputFile& file, Index hdu);

  static std::string_view keyword_of(std::string_view card);
  /// Without quotes or comment.
  static std::string value_of(std::string_view card);

  /// The value. Empty if there is none.
  std::string text(std::string_view keyword) const;
  std::optional<double> number(std::string_view keyword) const;
  bool has(std::string_view keyword) const { return find(keyword) != nullptr; }

  void set(std::string_view keyword, double value);
  void set(std::string_view keyword, std::string_view text);

  /// The cards that have a value.
  std::vector<std::string> cards;
  /// As they were read, with the comments and the history between them.
  std::vector<std::string> all_cards;

 private:
  const std::string* find(std::string_view keyword) const;
  void set_card(std::string_view keyword, const std::string& value);
};

/// An HDU that a header's coordinates may refer to: a table of distortions or of coordinates.
struct WcsTable {
  FitsHeader header;
  std::string data;  ///< In whole blocks.
};

bool is_wcs_table(std::string_view extname);

/// All the tables of that kind in the file.
std::vector<WcsTable> read_wcs_tables(const InputFile& file);

/// Whether a file that ImageReader has opened is FITS, plain or gzipped.
bool is_fits(const InputFile& file);

/// Whether an output of this name is written as FITS.
bool is_fits_name(const std::string& path);

}  // namespace starling
