#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <starling/view.hpp>

namespace starling::table {

/// As a separator, it stands for any run of spaces and tabs.
constexpr char spaces = ' ';

/// One row of a table. Its cells are views of the text, trimmed and without their outer quotes.
struct Row {
  std::vector<std::string_view> cells;
  std::size_t bytes = 0;  ///< With the line end.
  Index lines = 0;        ///< More than 1 if a quoted cell has line breaks.
  bool comment = false;   ///< If so, the cells are those behind the comment's mark.

  bool blank() const;
};

/// Splits the row at the start of `text`, and returns false if it does not end there. With `ended`,
/// no more text will come, so only an open quote gives false. It stops after one cell too many.
bool split_row(std::string_view text, bool ended, char separator, Row& row);

/// The words of a cell, with its doubled quotes made single.
std::string words_of(std::string_view cell);

/// The cell's value with either decimal mark, which may be infinite or NaN.
template <class T>
std::optional<T> parse_number(std::string_view cell);

/// Whether a cell seems meant as a value: a number, a mistyped one, or a mark for a missing one.
bool resembles_value(std::string_view cell);

/// What is compared when a column is looked up by name: "V_x (km/s)" gives "vx".
std::string key_of(std::string_view name);

/// Text from a file, made short and safe for a one-line message.
std::string excerpt(std::string_view text);

}  // namespace starling::table
