#include "table/cells.hpp"

#include <fast_float/fast_float.h>

#include <array>

#include "io/table.hpp"

namespace starling::table {
namespace {

constexpr std::string_view no_break_space = "\xc2\xa0";
constexpr std::string_view minus_sign = "\xe2\x88\x92";

bool is_blank(char letter) {
  return letter == ' ' || letter == '\t';
}

bool ends_line(char letter) {
  return letter == '\n' || letter == '\r';
}

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && (is_blank(text.front()) || text.starts_with(no_break_space))) {
    text.remove_prefix(is_blank(text.front()) ? 1 : no_break_space.size());
  }
  while (!text.empty() && (is_blank(text.back()) || text.ends_with(no_break_space))) {
    text.remove_suffix(is_blank(text.back()) ? 1 : no_break_space.size());
  }
  return text;
}

/// A spreadsheet's error values start as comments do, and must not be skipped like them.
bool starts_with_error_value(std::string_view text) {
  constexpr std::array errors{"#N/A",  "#NV",   "#DIV/0!", "#VALUE!", "#WERT!",
                              "#REF!", "#NUM!", "#NAME?",  "#NULL!"};
  return std::ranges::any_of(errors, [&](const char* error) { return text.starts_with(error); });
}

/// The place of the quote that closes the one at `open`.
std::size_t closing_quote(std::string_view text, std::size_t open) {
  std::size_t at = text.find('"', open + 1);
  while (at != std::string_view::npos && text.substr(at).starts_with("\"\"")) {
    at = text.find('"', at + 2);
  }
  return at;
}

Index line_breaks_in(std::string_view text) {
  return std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'));
}

template <class T>
std::optional<T> parse_plain(std::string_view text) {
  T value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = fast_float::from_chars(text.data(), end, value);
  return stop == end && error != std::errc::invalid_argument ? std::optional(value) : std::nullopt;
}

}  // namespace

bool Row::blank() const {
  return std::ranges::all_of(cells, &std::string_view::empty);
}

bool split_row(std::string_view text, bool ended, char separator, Row& row) {
  const char other_separator = separator == spaces ? '\t' : separator;
  const auto is_padding = [&](char c) { return c == ' ' || (c == '\t' && separator != '\t'); };
  const auto ends_cell = [&](char c) {
    return c == separator || c == other_separator || ends_line(c);
  };
  std::size_t at = 0;
  const auto skip_while = [&](auto holds) {
    while (at < text.size() && holds(text[at])) ++at;
  };

  row.cells.clear();
  row.lines = 1;
  skip_while(is_padding);
  const std::string_view start = text.substr(at);
  row.comment =
      (start.starts_with('#') && !starts_with_error_value(start)) || start.starts_with('%');
  if (row.comment) ++at;
  while (std::ssize(row.cells) <= TableReader::most_columns) {
    skip_while(is_padding);
    const std::size_t begin = at;
    std::size_t close = begin;
    if (at < text.size() && text[at] == '"' && !row.comment) {
      at = close = closing_quote(text, begin);
      if (close == std::string_view::npos) return false;
      row.lines += line_breaks_in(text.substr(begin, close - begin));
    }
    skip_while([&](char c) { return !ends_cell(c); });
    const std::string_view cell = trimmed(text.substr(begin, at - begin));
    const bool quoted = close > begin && cell.size() == close - begin + 1;
    row.cells.push_back(quoted ? trimmed(cell.substr(1, cell.size() - 2)) : cell);
    if (at == text.size() || ends_line(text[at])) break;
    ++at;
  }
  // A carriage return at the end of the text may yet be followed by its line feed.
  if (at + 1 >= text.size() && !ended) return false;
  row.bytes = std::min(at + (text.substr(at).starts_with("\r\n") ? 2 : 1), text.size());
  return true;
}

std::string words_of(std::string_view cell) {
  std::string words;
  for (std::size_t at = 0; at < cell.size(); at += cell.substr(at).starts_with("\"\"") ? 2 : 1) {
    words += cell[at];
  }
  return words;
}

template <class T>
std::optional<T> parse_number(std::string_view cell) {
  if (const auto value = parse_plain<T>(cell)) return value;
  if (cell.empty() || cell.front() == ',' || cell.back() == ',') return std::nullopt;
  std::string plain(cell);
  if (plain.starts_with(minus_sign)) plain.replace(0, minus_sign.size(), 1, '-');
  if (plain.starts_with('+') && !plain.starts_with("+-")) plain.erase(0, 1);
  std::ranges::replace(plain, ',', '.');
  for (const char* fortran_exponent : {"D+", "D-"}) {
    if (const auto at = plain.find(fortran_exponent); at != std::string::npos) plain[at] = 'e';
  }
  return parse_plain<T>(plain);
}

template std::optional<float> parse_number(std::string_view cell);
template std::optional<double> parse_number(std::string_view cell);

bool resembles_value(std::string_view cell) {
  constexpr std::array missing{"NA", "N/A", "n/a", "null", "NULL", "None", "?", "-"};
  const bool digits_only = cell.find_first_of("0123456789") != std::string_view::npos &&
                           cell.find_first_not_of("0123456789+-.,;|'eE \t[]()/%$") == cell.npos &&
                           cell.front() != 'e' && cell.front() != 'E';
  return digits_only || parse_number<double>(cell) || starts_with_error_value(cell) ||
         std::ranges::find(missing, cell) != missing.end();
}

std::string key_of(std::string_view name) {
  if (name.ends_with(')') || name.ends_with(']'))
    name = name.substr(0, name.find_first_of("([", 1));
  std::string key;
  for (std::size_t at = 0; at < name.size(); ++at) {
    const char letter = name[at];
    if (name.substr(at).starts_with(no_break_space)) {
      ++at;
    } else if (!is_blank(letter) && !ends_line(letter) && letter != '_' && letter != '-') {
      key += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    }
  }
  return key;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 60;
  std::size_t length = std::min(longest, text.size());
  const auto inside_character = [&] { return (text[length] & 0xc0) == 0x80; };  // of UTF-8
  while (length > 0 && length < text.size() && inside_character()) --length;
  std::string shown(text.substr(0, length));
  std::ranges::replace_if(
      shown, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  return text.size() > longest ? shown + "..." : shown;
}

}  // namespace starling::table

namespace starling {

std::string csv_cell(std::string_view words) {
  const std::size_t first = words.find_first_not_of(" \t\r\n");
  const bool formula = first != std::string_view::npos &&
                       std::string_view("=+-@").find(words[first]) != std::string_view::npos &&
                       !table::parse_number<double>(words);
  // A row that started with a bare # or % would read back as a comment.
  const bool quoted = words.find_first_of(",;|\t\"\r\n#%") != std::string_view::npos;
  std::string cell = quoted ? "\"" : "";
  if (formula) cell += '\'';
  for (const char letter : words) cell.append(letter == '"' ? 2 : 1, letter);
  return quoted ? cell + '"' : cell;
}

}  // namespace starling
