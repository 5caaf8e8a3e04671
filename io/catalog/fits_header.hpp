#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/input_file.hpp"

namespace starling {

/// The whole of `text`, spaces aside, as a finite number.
std::optional<double> number_from(std::string_view text);

/// The cards of a FITS header that have a value.
class FitsHeader {
 public:
  static constexpr std::size_t card_bytes = 80;
  static constexpr Index block_bytes = 2880;

  /// That of an HDU, counted from 0, of a FITS file that may be gzipped. Only as much of the file
  /// is unpacked as precedes it.
  static FitsHeader read(const InputFile& file, Index hdu);

  static std::string_view keyword_of(std::string_view card);

  /// The value, without quotes or comment. Empty if there is none.
  std::string text(std::string_view keyword) const;
  std::optional<double> number(std::string_view keyword) const;
  bool has(std::string_view keyword) const { return find(keyword) != nullptr; }

  void set(std::string_view keyword, double value);
  void set(std::string_view keyword, std::string_view text);

  template <class Predicate>
  void erase_if(Predicate is_unwanted) {
    std::erase_if(cards, [&](const std::string& card) { return is_unwanted(keyword_of(card)); });
  }

  std::vector<std::string> cards;

 private:
  const std::string* find(std::string_view keyword) const;
  void set_card(std::string_view keyword, const std::string& value);
};

}  // namespace starling
