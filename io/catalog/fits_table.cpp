#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

#include "catalog/fits_header.hpp"
#include "catalog/formats.hpp"

namespace starling {
namespace {

struct Column {
  std::string_view name;
  std::string_view form;  // D is a double, E a float and J a 32-bit integer.
  std::string_view unit;
  std::string_view meaning;
};

constexpr std::array<Column, 13> all_columns{{
    {"x", "D", "pixel", "column; the first pixel's centre is 0"},
    {"y", "D", "pixel", "row; the first pixel's centre is 0"},
    {"flux", "E", "", "light above the background, in image units"},
    {"peak", "E", "", "height above the background"},
    {"snr", "E", "", "signal to noise"},
    {"fwhm", "E", "pixel", "full width at half maximum"},
    {"elongation", "E", "", "major axis over minor axis"},
    {"flags", "J", "", "1 saturated, 2 edge, 4 blended, 8 extended"},
    {"ra", "D", "deg", "right ascension"},
    {"dec", "D", "deg", "declination"},
    {"flux_err", "E", "", "standard deviation of flux"},
    {"mag", "E", "mag", "zero point - 2.5 log10(flux)"},
    {"mag_err", "E", "mag", "standard deviation of mag"},
}};

std::string text_card(std::string_view key, std::string_view text, std::string_view comment = "") {
  return fmt::format("{:8}= {:20}{:3}{:47}", key, fmt::format("'{:8}'", text),
                     comment.empty() ? "" : " /", comment);
}

template <class... Values>
char* put_big_endian(char* bytes, Values... values) {
  ((bytes = std::ranges::reverse_copy(std::bit_cast<std::array<char, sizeof values>>(values), bytes)
                .out),
   ...);
  return bytes;
}

/// An empty primary HDU and one binary table.
class FitsTableFormat final : public CatalogFormat {
 public:
  explicit FitsTableFormat(CatalogColumns chosen)
      : chosen_(chosen),
        columns_(all_columns.begin(), all_columns.end()),
        row_bytes_(chosen.name_length) {
    std::erase_if(columns_, [&](const Column& column) {
      return (column.unit == "deg" && !chosen.sky) || (column.unit == "mag" && !chosen.magnitudes);
    });
    for (const Column& column : columns_) row_bytes_ += column.form == "D" ? 8 : 4;
    if (chosen.name_length > 0) columns_.push_back({"image", name_form_, "", "the file's name"});
  }

  std::string header(Index rows) const override {
    std::string primary = fits_card("SIMPLE", "T");
    primary += fits_card("BITPIX", 8);
    primary += fits_card("NAXIS", 0);
    primary += fits_card("EXTEND", "T");
    return ended_header(primary) + ended_header(table_cards(rows));
  }

  void add_rows(std::span<const Star> stars, std::span<const Position> positions,
                const StarOrigin& origin, std::string& bytes) const override {
    const std::size_t used = bytes.size();
    bytes.resize(used + stars.size() * narrow<std::size_t>(row_bytes_));
    char* end = bytes.data() + used;
    for (std::size_t row = 0; row < stars.size(); ++row) {
      const Star& star = stars[row];
      end = put_big_endian(end, star.x, star.y, star.flux, star.peak, star.snr, star.fwhm,
                           star.elongation, star.flags);
      if (chosen_.sky) end = put_big_endian(end, positions[row].ra, positions[row].dec);
      end = put_big_endian(end, star.flux_err);
      if (chosen_.magnitudes) {
        const Magnitude magnitude(star, origin.zero_point);
        end = put_big_endian(end, magnitude.value, magnitude.error);
      }
      // The zeros that are left end a shorter name.
      end += chosen_.name_length;
      origin.name.copy(end - chosen_.name_length, narrow<std::size_t>(chosen_.name_length));
    }
  }

  std::string trailer(Index rows) const override {
    const Index size = rows * row_bytes_;
    return std::string(narrow<std::size_t>(round_up(size, FitsHeader::block_bytes) - size), '\0');
  }

 private:
  std::string table_cards(Index rows) const {
    std::string table = text_card("XTENSION", "BINTABLE");
    table += fits_card("BITPIX", 8);
    table += fits_card("NAXIS", 2);
    table += fits_card("NAXIS1", row_bytes_);
    table += fits_card("NAXIS2", rows);
    table += fits_card("PCOUNT", 0);
    table += fits_card("GCOUNT", 1);
    table += fits_card("TFIELDS", std::ssize(columns_));
    for (int number = 1; const Column& column : columns_) {
      table += text_card(fmt::format("TTYPE{}", number), column.name, column.meaning);
      table += text_card(fmt::format("TFORM{}", number), column.form);
      if (!column.unit.empty()) table += text_card(fmt::format("TUNIT{}", number), column.unit);
      ++number;
    }
    table += text_card("EXTNAME", "STARS");
    if (chosen_.sky) table += text_card("RADESYS", "ICRS");
    return table;
  }

  CatalogColumns chosen_;
  std::string name_form_ = fmt::format("{}A", chosen_.name_length);
  std::vector<Column> columns_;
  Index row_bytes_;
};

}  // namespace

std::unique_ptr<CatalogFormat> make_fits_table_format(CatalogColumns columns) {
  return std::make_unique<FitsTableFormat>(columns);
}

}  // namespace starling
