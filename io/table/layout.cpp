#include "table/layout.hpp"

#include <fmt/core.h>

#include <array>
#include <map>

#include "io/table.hpp"
#include "table/cells.hpp"

namespace starling::table {
namespace {

constexpr std::size_t most_sample_rows = 200;

struct SampleRow : Row {
  std::size_t offset = 0;
  Index line = 0;
  bool starts_quoted = false;
  Index filled = 0;
  Index values = 0;  // cells that resemble values
  Index names = 0;   // expected names among the cells
};

/// The first rows that are not blank, as one separator cuts them. Comments count only where they
/// hold every expected name, as NumPy writes its headers.
struct Sample {
  char separator = ',';
  Index first_line = 1;
  std::vector<SampleRow> rows;
  Index most_names = 0;
  Index digits = 0;  // the length of all the numbers in rows of several cells
};

/// Names that are numbers, as pandas gives by default, pass for values unless several are
/// expected and all are there.
Index count_names(const Row& row, const std::vector<std::string>& names) {
  if (names.empty()) return 0;
  std::vector<std::string> keys;
  keys.reserve(row.cells.size());
  for (const auto cell : row.cells) keys.push_back(key_of(cell));
  std::ranges::sort(keys);
  Index words = 0;
  Index numbers = 0;
  bool all_numbers = true;
  for (const std::string& name : names) {
    if (!parse_number<double>(name)) {
      words += std::ranges::binary_search(keys, key_of(name)) ? 1 : 0;
    } else if (all_numbers) {
      all_numbers = std::ranges::binary_search(keys, key_of(name));
      ++numbers;
    }
  }
  return words + (all_numbers && numbers > 1 ? numbers : 0);
}

Sample sample_of(const TextStream& text, Index line, char separator,
                 const std::vector<std::string>& names) {
  const std::string_view window = text.window();
  Sample sample{separator, line};
  Index cells = 0;
  SampleRow row;
  for (row.line = line; row.offset < window.size() && sample.rows.size() < most_sample_rows &&
                        cells <= 2 * TableReader::most_columns &&
                        split_row(window.substr(row.offset), text.ended(), separator, row);
       row.offset += row.bytes, row.line += row.lines) {
    row.names = count_names(row, names);
    if (row.blank() || (row.comment && (names.empty() || row.names < std::ssize(names)))) continue;
    while (row.cells.back().empty()) row.cells.pop_back();
    row.starts_quoted = window[row.offset] == '"';
    row.filled = std::ssize(row.cells) - std::ranges::count(row.cells, "");
    row.values = std::ranges::count_if(row.cells, resembles_value);
    for (const auto cell : row.cells) {
      // Between semicolons or tabs, even a malformed number such as 1.234,5 speaks for them.
      const bool counts =
          separator == ';' || separator == '\t'
              ? resembles_value(cell) && !cell.ends_with(',') && !cell.ends_with(';')
              : parse_number<double>(cell).has_value();
      if (row.filled > 1 && counts) sample.digits += std::ssize(cell);
    }
    if (row.filled > 1) sample.most_names = std::max(sample.most_names, row.names);
    cells += std::ssize(row.cells);
    sample.rows.push_back(row);
  }
  return sample;
}

bool ends_with_number(const Sample& sample) {
  return !sample.rows.empty() && parse_number<double>(sample.rows.back().cells.back());
}

/// The right separator is the one that leaves the most digits in well-formed numbers. Spaces also
/// stand inside names and between thousands, so they compete only with decimal commas.
Sample best_sample(const TextStream& text, const std::vector<std::string>& names) {
  Sample best = sample_of(text, 1, '\t', names);
  for (const char separator : {';', ',', '|', spaces}) {
    if (separator == spaces && best.digits > 0 && (best.separator != ',' || best.most_names > 0)) {
      break;
    }
    Sample sample = sample_of(text, 1, separator, names);
    const bool no_numbers_yet = best.digits == 0 && sample.digits == 0;
    const bool better_named = sample.most_names > best.most_names;
    // A single column has no digits by that count, but may have a separator after each number.
    const bool splits = ends_with_number(sample) && !ends_with_number(best);
    if (sample.digits > best.digits || (no_numbers_yet && (better_named || splits))) {
      best = std::move(sample);
    }
  }
  return best;
}

/// Widens the window until it shows whole rows, even very long ones.
void widen_for_sample(TextStream& text) {
  const auto shows_rows = [&] {
    const std::string_view later = text.window().substr(text.window().size() / 2);
    return later.find_last_of("\r\n") > later.find_first_of("\r\n") + 1 &&
           later.find_last_of("\r\n") != std::string_view::npos;
  };
  const auto is_text = [&] { return text.window().find('\0') == std::string_view::npos; };
  while (is_text() && !text.ended() && !shows_rows() &&
         std::ssize(text.window()) < 2 * TableReader::longest_row_bytes - 8) {
    text.widen();
  }
  if (text.window().substr(0, 512).find('\0') != std::string_view::npos) {
    throw InputError(fmt::format("{} is not a text table; save or export it as CSV", text.path()));
  }
}

/// Excel's `sep=;` line, which this takes off the text.
std::optional<char> declared_separator(TextStream& text) {
  Row row;
  if (!split_row(text.window(), text.ended(), '\n', row)) return std::nullopt;
  std::string_view line = text.window().substr(0, row.bytes);
  if (line.starts_with('"')) line.remove_prefix(1);
  if (line.size() < 5 || key_of(line.substr(0, 4)) != "sep=" || line[4] == '\r' ||
      line[4] == '\n') {
    return std::nullopt;
  }
  text.drop(row.bytes);
  return line[4];
}

/// The most common width among the rows with values; of two as common, the one met first.
std::size_t usual_width(std::span<const SampleRow> rows) {
  std::map<std::size_t, Index> counts;
  for (const SampleRow& row : rows) counts[row.cells.size()] += row.values;
  std::size_t usual = rows.back().cells.size();
  Index most = 0;
  for (const SampleRow& row : rows) {
    const Index count = counts[row.cells.size()];
    if (count > most) usual = row.cells.size();
    most = std::max(most, count);
  }
  return usual;
}

/// Whether the cells from `first` on are 0, 1, 2 and so on, as pandas names columns by default.
bool counts_up(const Row& row, std::size_t first) {
  for (std::size_t place = first; place < row.cells.size(); ++place) {
    if (row.cells[place] != std::to_string(place - first)) return false;
  }
  return row.cells.size() > first;
}

bool holds_units(const SampleRow& row) {
  constexpr std::array units{"kg", "g",    "m",   "cm",   "mm",   "km",   "au",     "pc",   "kpc",
                             "s",  "msun", "m/s", "cm/s", "km/s", "au/d", "au/day", "au/yr"};
  const auto is_unit = [&](std::string_view cell) {
    return ((cell.starts_with('(') || cell.starts_with('[')) && !resembles_value(cell)) ||
           std::ranges::find(units, key_of(cell)) != units.end();
  };
  // A dash stands for no unit, but beside a name it is a missing value.
  const Index known = std::ranges::count_if(row.cells, is_unit);
  return known + std::ranges::count(row.cells, "-") == row.filled ||
         (2 * known > row.filled && row.values == 0);
}

/// Sorts a sample's rows into titles, a header and values.
class Survey {
 public:
  Survey(const std::string& path, const Sample& sample)
      : path_(path), sample_(sample), rows_(sample.rows), width_(usual_width(rows_)) {
    if (!find_named_header()) find_first_values();
    if (header_ != nullptr && !rows_.empty() && holds_units(rows_[0])) rows_ = rows_.subspan(1);
    if (rows_.empty()) {
      throw InputError(fmt::format("{} has no rows of numbers within its first {} rows", path,
                                   most_sample_rows));
    }
    if (header_ == nullptr) refuse_numbered_header();
  }

  /// The length of the titles and the header. Comments below them are left to the reader.
  std::size_t heading_bytes() const {
    const SampleRow* above = row_above_values();
    return above != nullptr ? above->offset + above->bytes : 0;
  }

  Layout layout() const {
    Layout layout{.separator = sample_.separator, .first_line = sample_.first_line};
    if (const SampleRow* above = row_above_values()) layout.first_line = above->line + above->lines;
    layout.row_labels = header_ != nullptr && header_->cells[0].empty();
    const std::size_t width = header_ != nullptr ? header_->cells.size() : unnamed_width();
    for (std::size_t place = layout.row_labels ? 1 : 0; place < width; ++place) {
      const auto fills = [&](const Row& row) {
        return place < row.cells.size() && !row.cells[place].empty();
      };
      const bool lone_gap = header_ == nullptr && rows_.size() == 1;
      if (lone_gap || (header_ != nullptr && fills(*header_)) ||
          std::ranges::any_of(rows_, fills)) {
        layout.places.push_back(place);
        if (header_ != nullptr) layout.header.push_back(words_of(header_->cells[place]));
      }
    }
    return layout;
  }

 private:
  const SampleRow* row_above_values() const {
    return rows_.data() == sample_.rows.data() ? nullptr : rows_.data() - 1;
  }

  /// The width of the first row, unless most rows are wider or narrower.
  std::size_t unnamed_width() const {
    const auto is_usual = [&](const Row& row) { return row.cells.size() == width_; };
    const bool most = 2 * std::ranges::count_if(rows_, is_usual) > std::ssize(rows_);
    return most ? width_ : rows_[0].cells.size();
  }

  /// A row of words, a label with its value such as "Year: 2024", or a sentence with a number.
  bool is_title(const SampleRow& row) const {
    if (row.values == 0) return true;
    const auto first = *std::ranges::find_if_not(row.cells, &std::string_view::empty);
    const bool sentence = sample_.separator == spaces && row.cells.size() != width_ &&
                          2 * row.values <= row.filled && row.filled > 2;
    return !resembles_value(first) && (first.ends_with(':') || first.ends_with('=') || sentence);
  }

  /// Whether a row above a header would be a row of values below it.
  bool is_full(const SampleRow& row) const {
    return row.cells.size() == width_ && !is_title(row) && 2 * row.values > row.filled;
  }

  bool find_named_header() {
    for (std::size_t at = 0; at < rows_.size() && sample_.most_names > 0; ++at) {
      const SampleRow& row = rows_[at];
      if (row.names < sample_.most_names) {
        if (is_full(row)) return false;
        continue;
      }
      // A comment or title may mention the names above the true header.
      const auto below = rows_.subspan(at + 1);
      const bool named_again =
          !below.empty() && below[0].names == row.names && below[0].values == 0;
      if (named_again || (row.comment && row.cells.size() != width_)) continue;
      header_ = &row;
      rows_ = below;
      return true;
    }
    return false;
  }

  void find_first_values() {
    std::size_t first = 0;
    for (std::size_t at = 0; at < rows_.size(); ++at) {
      const SampleRow& row = rows_[at];
      const bool words = row.values == 0 && !row.comment;
      const bool numbered = row.cells[0].empty() && counts_up(row, 1) && at + 1 < rows_.size() &&
                            !rows_[at + 1].cells[0].empty();
      if (numbered || (words && fits_as_header(row))) {
        // What stands above a header is its title, unless that is plainly a row of values.
        if (std::ranges::any_of(rows_.subspan(first, at - first), starts_with_value)) break;
        header_ = &row;
        first = at + 1;
      } else if (at == first && (row.comment || is_title(row))) {
        ++first;
      } else if (is_full(row)) {
        break;
      }
    }
    if (header_ == nullptr && first > 0 && first < rows_.size()) {
      refuse_short_header(rows_[first - 1]);
    }
    rows_ = rows_.subspan(first);
  }

  static bool starts_with_value(const SampleRow& row) {
    return row.filled > 1 && resembles_value(row.cells[0]);
  }

  bool fits_as_header(const SampleRow& row) const {
    return (row.filled > 1 || width_ == 1) && row.cells.size() == width_;
  }

  /// A header of the wrong width must not pass for a title: R leaves out the column of row
  /// numbers, and decimal commas between commas make the rows too wide.
  void refuse_short_header(const SampleRow& row) const {
    const auto is_phrase = [](auto cell) { return cell.find(' ') != cell.npos; };
    const bool prose = sample_.separator == spaces ? !row.starts_quoted
                                                   : std::ranges::any_of(row.cells, is_phrase);
    if (!prose && row.values == 0 && row.filled > 1 && !row.comment) {
      throw InputError(fmt::format(
          "{}, line {}: the header has {} columns but the rows have {}; name every column, or "
          "start the line with # if it is a title",
          path_, row.line, row.cells.size(), width_));
    }
  }

  void refuse_numbered_header() const {
    const auto is_fraction = [](auto cell) { return cell.find_first_of(".,") != cell.npos; };
    if (rows_.size() > 1 && rows_[0].cells.size() > 2 && counts_up(rows_[0], 0) &&
        std::ranges::all_of(rows_[1].cells, is_fraction)) {
      throw InputError(fmt::format(
          "{}, line {}: 0, 1, 2... may be values or the numbers of the columns; remove the line "
          "if it is a header, or else write its 0 as 0e0",
          path_, rows_[0].line));
    }
  }

  const std::string& path_;
  const Sample& sample_;
  std::span<const SampleRow> rows_;  // from the first row of values on
  std::size_t width_;
  const SampleRow* header_ = nullptr;
};

}  // namespace

Layout read_layout(TextStream& text, const std::vector<std::string>& names) {
  widen_for_sample(text);
  const std::optional<char> declared = declared_separator(text);
  const Sample sample = declared ? sample_of(text, 2, *declared, names) : best_sample(text, names);
  if (sample.rows.empty()) {
    throw InputError(fmt::format(
        "{} has no rows, or its first opens a quote that is never closed or is longer than {} MB",
        text.path(), TableReader::longest_row_bytes >> 20));
  }
  const Survey survey(text.path(), sample);
  text.drop(survey.heading_bytes());
  return survey.layout();
}

}  // namespace starling::table
