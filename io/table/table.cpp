#include "io/table.hpp"

#include <fmt/format.h>

#include <cmath>

#include "table/cells.hpp"
#include "table/layout.hpp"

namespace starling {
namespace {

using table::excerpt;

/// Whether the mark at `place` could as well stand between thousands, as in 12,345 or 12.345.
bool may_group_thousands(std::string_view cell, std::size_t place) {
  if (cell.size() != place + 4 || cell.find_first_of("eED") != std::string_view::npos) return false;
  const std::size_t first = cell.find_first_of("0123456789");
  return first < place && place - first <= 3 && cell[first] != '0';
}

std::string_view objection_to(std::string_view cell) {
  if (cell.empty()) return "is empty; fill in a number";
  std::string bare(cell);
  std::erase_if(bare,
                [](unsigned char c) { return c == '.' || c == ',' || c == '\'' || c == ' '; });
  return table::parse_number<double>(bare)
             ? "is not a number; write it with one decimal mark and no thousands separators"
             : "is not a number";
}

}  // namespace

class TableReader::State {
 public:
  State(const std::string& path, const std::vector<std::string>& names)
      : text_(path), layout_(table::read_layout(text_, names)), line_(layout_.first_line) {}

  const TextStream& text() const { return text_; }
  const table::Layout& layout() const { return layout_; }
  Index line() const { return line_; }
  Index commented_line() const { return commented_line_; }
  std::string_view cell(Index column) const { return row_.cells.at(place_of(column)); }

  std::string_view first_cell() const { return row_.cells.at(0); }

  [[noreturn]] void refuse_row(std::string_view cause) const {
    throw InputError(fmt::format("{}, line {}: {}", text_.path(), line_, cause));
  }

  bool next() {
    do {
      if (!next_line()) {
        refuse_unsettled_commas();
        return false;
      }
      if (row_.comment && commented_line_ == 0 && looks_like_values()) commented_line_ = line_;
    } while (row_.comment || row_.blank());
    check_width();
    return true;
  }

  template <class T>
  T number(Index column) {
    const std::string_view written = cell(column);
    const std::optional<T> value = table::parse_number<T>(written);
    if (!value) throw InputError(message(column, objection_to(written)));
    if (!std::isfinite(*value)) {
      const bool fits_double = std::isfinite(table::parse_number<double>(written).value_or(0));
      throw InputError(message(
          column, fits_double ? "is too large for single precision" : "is not a finite number"));
    }
    const auto mark = std::ranges::find_if(written, [](char c) { return c == '.' || c == ','; });
    if (mark != written.end()) note_mark(column, static_cast<std::size_t>(mark - written.begin()));
    return *value;
  }

  std::string message(Index column, std::string_view cause) const {
    const auto& header = layout_.header;
    const std::string name = header.empty() ? "" : excerpt(header[narrow<std::size_t>(column)]);
    return fmt::format("{}, line {}, column {}{}: \"{}\" {}", text_.path(), line_,
                       place_of(column) + 1, name.empty() ? "" : " (" + name + ")",
                       excerpt(cell(column)), cause);
  }

 private:
  std::size_t place_of(Index column) const {
    return layout_.places.at(static_cast<std::size_t>(column));
  }

  bool next_line() {
    text_.drop(std::exchange(row_.bytes, 0));
    line_ += std::exchange(row_.lines, 0);
    while (!table::split_row(text_.window(), text_.ended(), layout_.separator, row_)) {
      if (text_.ended()) refuse_row("a quote is opened and never closed");
      if (std::ssize(text_.window()) > longest_row_bytes) {
        refuse_row(fmt::format("the row is longer than {} MB, or opens a quote that is not closed",
                               longest_row_bytes >> 20));
      }
      text_.widen();
    }
    if (std::ssize(row_.cells) > most_columns) {
      refuse_row(fmt::format("the row has more than {} columns", most_columns));
    }
    return row_.bytes > 0;
  }

  bool looks_like_values() const {
    const std::size_t width = layout_.places.back() + 1;
    return row_.cells.size() >= width && width > 1 &&
           2 * std::ranges::count_if(row_.cells, table::resembles_value) >=
               static_cast<Index>(width) - 1;
  }

  void check_width() {
    auto& cells = row_.cells;
    const std::size_t width = layout_.places.back() + 1;
    while (cells.size() > width && cells.back().empty()) cells.pop_back();
    if (cells.size() != width) {
      const bool commas = layout_.separator == ',' && cells.size() > width;
      const std::string_view text = text_.window().substr(0, row_.bytes);
      refuse_row(fmt::format("\"{}\" has {} column{} but the {} {}{}",
                             excerpt(text.substr(0, text.find_first_of("\r\n"))), cells.size(),
                             cells.size() == 1 ? "" : "s",
                             layout_.header.empty() ? "other rows have" : "header has", width,
                             commas ? "; a comma inside a value needs quotes around it" : ""));
    }
    if (layout_.places.size() + (layout_.row_labels ? 1 : 0) == width) return;
    for (std::size_t place = layout_.row_labels ? 1 : 0; place < width; ++place) {
      if (!cells[place].empty() && !std::ranges::binary_search(layout_.places, place)) {
        refuse_row(fmt::format("\"{}\" stands in column {}, which is empty in the first rows",
                               excerpt(cells[place]), place + 1));
      }
    }
  }

  /// Keeps what the numbers show about each mark, and refuses 1.234 beside a comma or the reverse.
  void note_mark(Index column, std::size_t place) {
    const std::string_view written = cell(column);
    Mark& mark = written[place] == ',' ? comma_ : point_;
    if (mark.first.empty()) mark.first = fmt::format("\"{}\" on line {}", excerpt(written), line_);
    if (!may_group_thousands(written, place)) {
      mark.proven = true;
    } else if (mark.doubt.empty()) {
      mark.doubt =
          message(column, fmt::format("may have a decimal {} or a thousands separator", mark.name));
    }
    for (const auto& [one, other] : {std::pair(&point_, &comma_), std::pair(&comma_, &point_)}) {
      if (one->doubt.empty() || other->first.empty()) continue;
      throw InputError(fmt::format(
          "{}, as {} has a {}; use one decimal mark throughout, and no thousands separators",
          one->doubt, other->first, other->name));
    }
  }

  /// Only semicolons between the cells, or a number that cannot be read otherwise, show that a
  /// comma is a decimal mark.
  void refuse_unsettled_commas() const {
    if (comma_.doubt.empty() || comma_.proven || layout_.separator == ';') return;
    throw InputError(comma_.doubt +
                     "; write the numbers with decimal points and no thousands separators");
  }

  struct Mark {
    std::string_view name;
    std::string first;    // the first number with it, and its line
    std::string doubt;    // about the first number in which it may separate thousands
    bool proven = false;  // whether it is the decimal mark of some number for certain
  };

  TextStream text_;
  table::Layout layout_;
  table::Row row_;
  Index line_;
  Index commented_line_ = 0;
  Mark point_{"point"};
  Mark comma_{"comma"};
};

TableReader::TableReader(const std::string& path, const std::vector<std::string>& names)
    : state_(std::make_unique<State>(path, names)) {}

TableReader::~TableReader() = default;

Index TableReader::columns() const {
  return std::ssize(state_->layout().places);
}

const std::vector<std::string>& TableReader::header() const {
  return state_->layout().header;
}

std::optional<Index> TableReader::find(std::string_view name) const {
  const std::string key = table::key_of(name);
  const bool spelt_once = std::ranges::count(header(), name) == 1;
  std::optional<Index> found;
  for (Index column = 0; const std::string& candidate : header()) {
    if (spelt_once ? candidate == name : table::key_of(candidate) == key) {
      if (found) {
        throw InputError(fmt::format("{}: columns {} and {} are both named {}; rename one",
                                     state_->text().path(), *found + 1, column + 1, excerpt(name)));
      }
      found = column;
    }
    ++column;
  }
  return found;
}

Index TableReader::column(std::string_view name) const {
  if (const auto found = find(name)) return *found;
  throw InputError(fmt::format(
      "{} has no column named {}; {}", state_->text().path(), excerpt(name),
      header().empty()
          ? "it needs a header row that names every column"
          : "its columns are " + excerpt(fmt::format("{}", fmt::join(header(), ", ")))));
}

bool TableReader::next() {
  return state_->next();
}

Index TableReader::line() const {
  return state_->line();
}

Index TableReader::commented_line() const {
  return state_->commented_line();
}

double TableReader::fraction_read() const {
  return state_->text().fraction_read();
}

std::string TableReader::text(Index column) const {
  return table::words_of(state_->cell(column));
}

std::string TableReader::row_label() const {
  return state_->layout().row_labels ? table::words_of(state_->first_cell()) : text(0);
}

bool TableReader::is_number(Index column) const {
  return table::parse_number<double>(state_->cell(column)).has_value();
}

double TableReader::number(Index column) {
  return state_->number<double>(column);
}

void TableReader::numbers(std::span<double> values, Index first) {
  for (double& value : values) value = state_->number<double>(first++);
}

void TableReader::numbers(std::span<float> values, Index first) {
  for (float& value : values) value = state_->number<float>(first++);
}

void TableReader::refuse_row(std::string_view cause) const {
  state_->refuse_row(cause);
}

void TableReader::refuse(Index column, std::string_view cause) const {
  throw InputError(state_->message(column, cause));
}

}  // namespace starling
