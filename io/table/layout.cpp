// The top of a table: its delimiter, its titles and its header. Only what is plainly no row is
// dropped here. Any other line is left to the reader, which takes it as a row or refuses it.
#include "table/layout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include <starling/io/table.hpp>

#include "table/cells.hpp"

namespace starling::table {
namespace {

constexpr Index most_sample_rows = 200;
using Names = std::vector<std::string>;

struct Line : Row {
  Index number = 0;
  // Counts of cells. Those with `digits` have one but are no number, and are `mangled` if they are
  // no name either. See cells.hpp for figures and names.
  Index filled = 0, numbers = 0, figures = 0, names = 0, digits = 0, mangled = 0;

  void count_cells() {
    filled = numbers = figures = names = digits = mangled = 0;
    for (const std::string_view cell : cells) {
      const bool parses = is_number(cell);
      if (!cell.empty()) ++filled;
      if (parses) ++numbers;
      if (parses || is_figure(cell)) ++figures;
      if (!parses && is_name(cell)) ++names;
      if (!parses && has_digit(cell)) ++digits, mangled += is_name(cell) ? 0 : 1;
    }
  }
  bool is_words() const { return figures == 0 && names > 0 && 2 * (names + digits) > filled; }
  bool is_setting() const { return cells[0].ends_with(':') || cells[0].ends_with('='); }
  bool is_plain() const { return mark == Mark::none && (figures == 0 || !is_setting()); }

  /// The line as the header that it may be, without the `# ` that NumPy puts in front.
  Line as_header() const {
    Line line = *this;
    if (mark == Mark::spaced && cells[0].find_first_not_of("#%") == nowhere && filled > 1) {
      line.cells.erase(line.cells.begin());
    } else if (mark != Mark::none && cells[0].starts_with('#')) {
      line.cells[0].remove_prefix(std::min(cells[0].find_first_not_of("# "), cells[0].size()));
    }
    line.count_cells();
    return line;
  }

  /// How many of `wanted` are among the cells. Those that are numbers count only all together.
  Index count_of(const Names& wanted) const {
    if (wanted.empty()) return 0;
    std::set<std::string> keys;
    for (const auto cell : cells) keys.insert(key_of(cell));
    Index words = 0, numerals = 0;
    for (const auto& name : wanted)
      if (keys.contains(key_of(name))) ++(is_number(name) ? numerals : words);
    const bool all = numerals > 1 && numerals == std::ranges::count_if(wanted, is_number);
    return words + (all ? numerals : 0);
  }

  /// Whether the cells from `first` on are pandas' default names 0, 1, 2, and any added to them.
  bool counts_up(std::size_t first) const {
    std::size_t count = 0;
    while (first + count < cells.size() && cells[first + count] == std::to_string(count)) ++count;
    return std::cmp_equal(count, figures) && (figures == filled || count > 1);
  }
};

/// The first lines that are not blank, as one delimiter cuts them.
struct Sample {
  Sample(const TextStream& text, Index first_line, char cut_at) : delimiter(cut_at) {
    std::string_view rest = text.window();
    if (!text.ended()) rest = rest.substr(0, rest.find_last_of("\r\n") + 1);
    Index count = 0, room = 2 * TableReader::most_columns;
    for (Line line{{}, first_line}; !rest.empty() && count < most_sample_rows && room > 0;
         rest.remove_prefix(line.text.size()), line.number += line.lines) {
      split_row(rest, true, delimiter, line);
      line.count_cells();
      if (line.filled == 0) continue;
      count += line.mark == Mark::none ? 1 : 0;
      has_plain_figures |= line.is_plain() && line.figures > 0;
      room -= std::ssize(line.cells);
      lines.push_back(line);
    }
    // A table of words alone has no figures to know its rows by.
    const auto is_wordy = [](const Line& line) {
      return line.mark == Mark::none && line.filled > 1;
    };
    const bool by_words =
        delimiter != spaces && std::ranges::count(lines, 0, &Line::figures) == std::ssize(lines);
    const auto weight = [&](const Line& line) {
      return by_words && is_wordy(line) ? line.filled : line.figures;
    };
    std::map<std::size_t, Index> votes;
    for (const Line& line : lines) {
      if (has_say(line)) votes[line.width()] += weight(line);
      if (votes[line.width()] > votes[width]) width = line.width();
    }
    for (const Line& line : lines) {
      if (has_say(line) && weight(line) > 0 && line.fits(width)) rows.push_back(&line);
    }
    if (by_words && !rows.empty()) rows.erase(rows.begin());  // the header
  }

  /// A line that may be a comment or a setting counts only if no other has figures.
  bool has_say(const Line& line) const { return line.is_plain() || !has_plain_figures; }

  /// The right delimiter cuts the most lines into equally many cells, a header with `names` above
  /// all. Then it leaves the most numbers whole.
  std::pair<Index, Index> merit(const Names& names) const {
    Index agreeing = 0, whole = 0;
    for (const Line& line : lines) {
      if (!has_say(line) || rows.empty()) continue;
      bool agrees = line.width() == width || line.cells.size() == rows[0]->cells.size();
      for (const std::string_view cell : line.cells) {
        const bool stray_quote = cell.starts_with('"') && !cell.starts_with("\"\"");
        const bool cut_late = cell.ends_with(',') || cell.ends_with(';') || cell == "|";
        if (stray_quote || (cut_late && delimiter <= spaces && line.figures > 0)) agrees = false;
      }
      if (line.figures > 0) whole += line.numbers - line.mangled;
      const Index weight = line.mark == Mark::none ? most_sample_rows : 1;
      if (agrees) agreeing += weight * (line.is_words() ? 1 + 2 * line.count_of(names) : 1);
    }
    return {rows.empty() ? -1 : (width > 1 ? agreeing : 0), whole};
  }

  char delimiter;
  std::vector<Line> lines;
  bool has_plain_figures = false;
  std::size_t width = 0;          // of the lines that hold the most figures
  std::vector<const Line*> rows;  // those lines; a copy of the sample would not own them
};

[[noreturn]] void refuse(const TextStream& text, const Line& line, std::string_view cause) {
  throw InputError(fmt::format("{}, line {}: \"{}\" {}", text.path(), line.number,
                               excerpt(line.first_line()), cause));
}

Sample best_sample(const TextStream& text, std::optional<char> decimal, const Names& names) {
  Sample best(text, 1, '\t');
  auto to_beat = best.merit(names);
  for (const char delimiter : {';', ',', '|', spaces}) {
    if (delimiter == ',' && decimal == ',' && text.window().find('"') == nowhere) continue;
    Sample sample(text, 1, delimiter);
    const auto merit = sample.merit(names);
    const bool rival = delimiter == spaces && to_beat.first > 0;
    // Spaces would close up the empty cells between tabs, so they must be far better.
    if (rival && best.delimiter == '\t' && merit.first <= 2 * to_beat.first) break;
    if (rival && best.delimiter == ',' && merit == to_beat && merit.second > 0) {
      refuse(text, *sample.rows[0], "may be cut at commas or at spaces; give --delimiter");
    }
    if (merit > to_beat) best = std::move(sample), to_beat = merit;
  }
  return best;
}

/// Sorts a sample's lines into titles, a header, units and the rest.
struct Survey : Sample {
  bool lines_up(const Line& line) const {
    return line.fits(width) && (line.filled > 1 || line.width() == width);
  }

  /// A single column of words has no line of several cells to know its rows by.
  void take_lone_words() {
    width = 1;
    for (std::size_t at = 1; at < lines.size(); ++at) {
      if (lines[at].mark == Mark::none && lines[at].fits(1)) rows.push_back(&lines[at]);
    }
  }

  /// Plainly a row: it has only figures, starts with one, or has most of the numbers of a row.
  bool is_row(const Line& line) const {
    if (line.mark == Mark::spaced || line.figures == 0 || line.is_setting()) return false;
    if (!lines_up(line)) return line.filled > 1 && line.figures == line.filled && has_say(line);
    return is_figure(line.cells[0]) || 2 * line.numbers > rows.back()->figures;
  }

  /// Whether a line has a cell for each column. The last columns may be empty in most rows.
  bool spans(const Line& line) const {
    return line.width() >= width && rows[0]->fits(line.width());
  }

  /// Whether a line has a word for each column that no row has, and not one word throughout.
  bool names_columns(const Line& line) const {
    std::set<std::string_view> words;
    for (std::size_t place = 0; place < width; ++place) {
      const std::string_view cell = line.cells[place];
      const auto has_it = [&](const Line* row) { return row->cells[place] == cell; };
      if (!cell.empty() && std::ranges::any_of(rows, has_it)) return false;
      if (!cell.empty()) words.insert(cell);
    }
    return line.is_words() && (words.size() > 1 || line.filled == 1);
  }

  /// 0 if a line is no header, 1 if it has only names, and more for each of `names` in it.
  Index claim_of(const Line& line, const Names& names) const {
    const Index named = line.count_of(names);
    const bool marked = line.mark != Mark::none;
    if (named > 0 && (!marked || spans(line))) return 2 * named + (line.figures == 0 ? 1 : 0);
    if (!spans(line) || marked) return 0;
    const bool indexed = line.cells[0].empty() && !rows.back()->cells[0].empty();
    return (indexed && line.counts_up(1)) || names_columns(line) ? 1 : 0;
  }

  void take_header(std::size_t at) {
    header = lines[at].as_header();
    skipped = at + 1;
  }

  bool touches_next(std::size_t at) const {
    return at + 1 < lines.size() && lines[at].number + lines[at].lines == lines[at + 1].number;
  }

  void find_header(const Names& names) {
    Index best = 0;
    for (std::size_t at = 0; at < lines.size(); ++at) {
      const Line line = lines[at].as_header();
      const Index claim = claim_of(line, names);
      // A second line of words may be a row without numbers, unless the first is a mere title.
      const bool second = claim == 1 && header && line.filled <= header->filled &&
                          (touches_next(at - 1) || !touches_next(at));
      if (claim > 0 && claim >= best && !second) best = claim, take_header(at);
      if (is_row(lines[at]) && (!said || names.empty() || best > 1)) return;
    }
  }

  /// Words that do not line up with the columns, a setting, or a sentence with a number in it.
  bool is_title(const Line& line) const {
    if (line.mark != Mark::none) return line.filled > 1 && line.as_header().is_words();
    if (line.figures == 0) return !lines_up(line) && (line.names > 0 || !line.fits(width));
    const bool sentence = delimiter == spaces && line.filled > 2 && 2 * line.figures <= line.filled;
    if (lines_up(line)) return line.is_setting() && is_figure(rows.back()->cells[0]);
    return is_name(line.cells[0]) && (line.is_setting() || sentence);
  }

  /// Words in brackets, Markdown's rule, or three different words that stand above numbers.
  bool is_units(const Line& line) const {
    if (line.figures > 0 || line.mark != Mark::none) return false;
    if (said) return header->figures == 0 && has_plain_figures;
    std::set<std::string_view> words;
    for (std::size_t place = 0; place < line.width(); ++place) {
      const std::string_view cell = line.cells[place];
      if (cell.find_first_not_of("-:= ") == nowhere || cell[0] == '(' || cell[0] == '[') continue;
      if (place >= width || !is_figure(rows[0]->cells[place]) || !is_name(cell)) return false;
      words.insert(cell);
    }
    const bool rule = (delimiter == '|' || delimiter == spaces) && line.text.find("---") != nowhere;
    return words.empty() ? line.names > 0 || rule : words.size() > 2;
  }

  void skip_titles_or_units() {
    for (std::size_t at = skipped; at < lines.size() && !is_row(lines[at]); ++at) {
      const Line& line = lines[at];
      if (header ? is_units(line) : is_title(line)) skipped = at + 1;
      if (header && skipped > at && line.names > 0) units = line.cells;
      const bool remark = line.mark == Mark::spaced && is_figure(rows[0]->cells[0]);
      if (skipped <= at && (line.mark == Mark::none || (lines_up(line) && !remark))) return;
    }
  }

  /// Whether a header lacks the cell above row labels, as R's does. Without R's quotes, a comma or
  /// a space may as well have cut a cell in two.
  bool lacks_corner(const Line& line) const {
    const auto is_quoted = [&](const Line* row) {
      return row->is_quoted(0) && std::cmp_less(std::ranges::count(row->text, '"'), 2 * width);
    };
    const auto is_labelled = [&, count = 0](const Line* row) mutable {
      return row->cells[0] == std::to_string(++count) || is_name(row->cells[0]);
    };
    const bool clear_cut = delimiter != ',' && delimiter != spaces && line.filled > 1;
    return line.width() + 1 == width &&
           (said || (line.is_quoted(0) && std::ranges::all_of(rows, is_quoted)) ||
            (clear_cut && std::all_of(rows.begin(), rows.end(), is_labelled)));
  }

  /// Whether a title may be a header with too few or too many names.
  bool may_be_header(const Line& title, bool near) const {
    const Line& row = *rows[0];
    const bool one_short = title.cells.size() + 1 == row.cells.size() &&
                           (title.filled > 1 || row.cells[0].find('.') == nowhere);
    const bool list = delimiter != spaces && title.filled > 1 && title.text.find(", ") == nowhere;
    return title.mark == Mark::none && title.is_words() && ((near && one_short) || list);
  }

  /// No line is plainly the header, but the first row or the line above it may be meant as one.
  void settle_doubts(const TextStream& text) {
    std::size_t first = std::min(skipped, lines.size() - 1);
    while (first + 1 < lines.size() && lines[first].mark != Mark::none) ++first;
    const bool counts = lines[first].counts_up(0) && rows.size() > 1;
    std::size_t last = skipped > 0 ? skipped - 1 : 0;
    while (last > 0 && lines[last].mark != Mark::none) --last;
    const bool near = last + 1 == first && touches_next(last);
    if (const Line& title = lines[last]; skipped > 0 && may_be_header(title, near)) {
      if (said || lacks_corner(title)) return take_header(last);
      refuse(text, title,
             fmt::format("would name {} of the {} columns; give --header no if it is a title, "
                         "--header yes if the rows start with a label, or --decimal comma",
                         title.width(), width));
    }
    if (said && first > 0 && lines[first - 1].mark != Mark::none &&
        lines[first].figures == lines[first].filled) {
      take_header(first - 1);
      // NumPy writes its header as it was given, whatever divides the rows.
      if (header->width() == 1 && width > 1) split_row(header->cells[0], true, spaces, *header);
      if (spans(*header) == counts) {
        refuse(text, lines[first - 1], "may be the header; give --header no if so, or delete it");
      }
      if (!counts) return;
    }
    if (said) return take_header(first);
    if (counts) {
      refuse(text, lines[first],
             "may be a row, or numbers that name the columns; give --header no or --header yes");
    }
  }

  Layout layout() const {
    std::vector<std::string_view> names = header ? header->cells : std::vector<std::string_view>();
    names.resize(header ? header->width() : width);
    if (header && lacks_corner(*header)) names.insert(names.begin(), "");
    Layout layout{.delimiter = delimiter};
    for (std::size_t place = header && names.at(0).empty() ? 1 : 0; place < names.size(); ++place) {
      const auto fills = [&](auto row) { return place < width && !row->cells[place].empty(); };
      const bool gap =
          names[place].empty() && (header || rows.size() > 1) && std::ranges::none_of(rows, fills);
      (gap ? layout.gaps : layout.places).push_back(place);
      if (header && !gap) layout.header.push_back(words_of(names[place]));
      if (!gap && !units.empty())
        layout.units.push_back(place < units.size() ? words_of(units[place]) : "");
    }
    return layout;
  }

  std::optional<bool> said;  // by --header
  std::optional<Line> header;
  std::vector<std::string_view> units;
  std::size_t skipped = 0;
};

}  // namespace

Layout read_layout(TextStream& text, TableFormat format, const Names& names) {
  if (text.window().substr(0, 512).find('\0') != nowhere) {
    throw InputError(fmt::format("{} is not a text table; save or export it as CSV", text.path()));
  }
  // The window must show whole rows, even very long ones.
  while (!text.ended() && std::ssize(text.window()) < 2 * TableReader::longest_row_bytes - 8) {
    const std::string_view later = text.window().substr(text.window().size() / 2);
    if (later.find_last_of("\r\n") + 1 > later.find_first_of("\r\n") + 2) break;
    text.widen();
  }
  Row top;
  split_row(text.window(), true, '\n', top);
  const std::size_t sign = top.text.find('=') + 1;  // of Excel's sep=;
  const bool declares = sign < top.first_line().size() && key_of(top.cells[0]).starts_with("sep=");
  if (declares) text.drop(top.text.size());
  if (declares && !format.delimiter) format.delimiter = top.text[sign];
  Survey survey{format.delimiter ? Sample(text, declares ? 2 : 1, *format.delimiter)
                                 : best_sample(text, format.decimal, names),
                format.header};
  if (survey.rows.empty() && names.size() == 1) {
    // A spreadsheet may end each word with its delimiter.
    const char last = top.first_line().ends_with(';') ? ';' : ',';
    survey = {Sample(text, declares ? 2 : 1, format.delimiter.value_or(last)), format.header};
    survey.take_lone_words();
  }
  if (!survey.rows.empty()) {
    if (format.header != false) survey.find_header(names);
    survey.skip_titles_or_units();
    if (format.header != false && !survey.header) survey.settle_doubts(text);
  }
  if (survey.rows.empty() || survey.skipped == survey.lines.size()) {
    throw InputError(fmt::format("{} has no rows of numbers within its first {} lines", text.path(),
                                 most_sample_rows));
  }
  Layout layout = survey.layout();
  layout.first_line = declares ? 2 : 1;
  if (survey.skipped > 0) {
    const Line& last = survey.lines[survey.skipped - 1];
    layout.first_line = last.number + last.lines;
    text.drop(static_cast<std::size_t>(last.text.data() - text.window().data()) + last.text.size());
  }
  return layout;
}

}  // namespace starling::table
