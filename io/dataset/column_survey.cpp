#include "dataset/column_survey.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include <starling/text.hpp>

#include "dataset/labels.hpp"
#include "table/cells.hpp"

namespace starling {
namespace {

/// So few different values can be categories, even if some are numbers: 0, 1, 2 and 3+.
constexpr std::size_t few_values = 20;
constexpr std::size_t most_categories = 100;
/// Among many words, a rarer one would only be learnt by heart.
constexpr Index least_repeats = 5;
constexpr std::size_t most_counted_words = 20'000;
constexpr Index least_index_rows = 10;

template <std::size_t count>
bool is_among(const std::array<std::string_view, count>& words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

std::optional<float> truth_of(const std::string& word) {
  if (word == "true" || word == "yes" || word == "1") return 1;
  if (word == "false" || word == "no" || word == "0") return 0;
  return std::nullopt;
}

/// Spellings that mean the same give the same word.
std::string word_in(TableReader& table, Index place) {
  if (const std::optional<float> number = table.find_single(place))
    return fmt::format("{}", *number + 0.F);
  return lower_case(plainly_spaced(table.text(place)));
}

bool names_an_index(const std::string& name) {
  constexpr std::array<std::string_view, 12> names{"index", "idx",      "id",        "row",
                                                   "rowid", "rownames", "rownumber", "level0",
                                                   "no",    "no.",      "nr",        "...1"};
  const std::string key = table::key_of(name);
  return is_among(names, key) || key.starts_with("unnamed:") || name == "X" ||
         name.ends_with("Id") || name.ends_with("ID") || name.ends_with("_id") ||
         name.ends_with(" id");
}

/// A time or a place may well count up from row to row.
bool names_a_quantity(const std::string& name) {
  constexpr std::array<std::string_view, 12> names{
      "t", "x", "time", "step", "second", "minute", "hour", "day", "week", "month", "year", "age"};
  std::string key = table::key_of(name);
  if (key.ends_with('s')) key.pop_back();
  return name != "X" && is_among(names, key);
}

}  // namespace

bool is_missing_mark(std::string_view cell) {
  constexpr std::array<std::string_view, 13> marks{
      "", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "missing"};
  // "Na" is sodium.
  return cell.size() < 8 && cell != "Na" && is_among(marks, lower_case(std::string(cell)));
}

ColumnSurvey::ColumnSurvey(Column column, bool may_be_index, bool is_first)
    : column_(std::move(column)),
      has_index_name_(may_be_index && names_an_index(column_.name)),
      counts_rows_(may_be_index && is_first && !names_a_quantity(column_.name)) {}

std::optional<float> ColumnSurvey::add(TableReader& table, Index place) {
  if (const std::optional<float> number = table.find_single(place)) {
    const float first = numbers_ == 0 ? *number : values_[0];
    counts_rows_ = counts_rows_ && (first == 0 || first == 1) &&
                   *number == first + static_cast<float>(numbers_);
    if (values_.size() <= few_values && std::ranges::find(values_, *number) == values_.end())
      values_.push_back(*number);
    if (has_index_name_) ids_.push_back(table.number(place));
    ++numbers_;
    sum_ += *number;
    return number;
  }
  if (is_missing_mark(table.text(place))) {
    ++column_.blanks;
    return std::nullopt;
  }
  try {
    if (word_cells_++ == 0) table.single(place);
  } catch (const InputError& error) {
    first_objection_ = error.what();
  }
  const std::string word = word_in(table, place);
  if (!words_.contains(word) && !is_utf8(word) && encoding_objection_.empty()) {
    encoding_objection_ = table.refusal(place, "is not UTF-8; save the table as UTF-8").what();
  }
  if (words_.size() < most_counted_words || words_.contains(word)) ++words_[word];
  return std::nullopt;
}

bool ColumnSurvey::is_index() const {
  if (numbers_ < least_index_rows || column_.blanks > 0) return false;
  if (counts_rows_ || !has_index_name_) return counts_rows_;
  std::vector<double> sorted = ids_;
  std::ranges::sort(sorted);
  return std::ranges::adjacent_find(sorted) == sorted.end() &&
         std::ranges::all_of(sorted, [](double value) { return value == std::floor(value); });
}

/// False for a column of numbers with a few stray words, and for prices, percentages or dates.
bool ColumnSurvey::has_categories() const {
  std::size_t names = 0;
  for (const auto& [word, count] : words_) {
    const bool is_error = word.starts_with('#') && (word.ends_with('!') || word.ends_with('?'));
    if (is_error) return false;
    names += table::is_name(word) ? 1 : 0;
  }
  if (numbers_ == 0 && 2 * names > words_.size()) return true;
  if (values_.size() + words_.size() > few_values)
    return names > few_values / 2 && 10 * word_cells_ > numbers_;
  return word_cells_ >= 2 * std::ssize(words_) + (numbers_ > 0 ? 1 : 0);
}

std::vector<std::string> ColumnSurvey::common_words() const {
  const bool are_few = values_.size() + words_.size() <= few_values;
  std::vector<std::pair<Index, std::string>> ranked;
  for (const auto& [word, count] : words_) {
    if (!are_few && count < least_repeats) continue;
    if (!is_utf8(word)) throw InputError(encoding_objection_);
    ranked.emplace_back(-count, word);
  }
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), most_categories));
  std::vector<std::string> words;
  words.reserve(ranked.size());
  for (auto& [count, word] : ranked) words.push_back(std::move(word));
  for (const float value : are_few ? values_ : std::vector<float>())
    words.push_back(fmt::format("{}", value + 0.F));
  std::ranges::sort(words);
  words.erase(std::unique(words.begin(), words.end()), words.end());
  return words;
}

Column ColumnSurvey::result() const {
  Column column = column_;
  if (word_cells_ == 0) {
    column.kind = numbers_ == 0 ? Column::Kind::empty
                  : is_index()  ? Column::Kind::index
                                : Column::Kind::number;
    if (column.width() > 0) column.fill = static_cast<float>(sum_ / static_cast<double>(numbers_));
    return column;
  }
  if (std::ranges::all_of(words_,
                          [](const auto& word) { return truth_of(word.first).has_value(); }) &&
      std::ranges::all_of(values_, [](float value) { return value == 0 || value == 1; })) {
    double trues = sum_;
    for (const auto& [word, count] : words_)
      trues += truth_of(word) == 1 ? static_cast<double>(count) : 0;
    column.kind = Column::Kind::truth;
    column.fill = static_cast<float>(trues / static_cast<double>(numbers_ + word_cells_));
    return column;
  }
  const bool repeats = words_.size() <= few_values || 2 * std::ssize(words_) <= word_cells_;
  if ((repeats || !has_index_name_) && !has_categories()) {
    throw InputError(first_objection_ + "; or leave the column out with --ignore");
  }
  if (repeats) column.words = common_words();
  column.kind = column.words.empty() ? Column::Kind::names : Column::Kind::words;
  return column;
}

bool encode_cell(TableReader& table, Index place, const Column& column, std::span<float> inputs) {
  if (column.kind == Column::Kind::number) {
    if (const std::optional<float> number = table.find_single(place)) {
      inputs[0] = *number;
      return true;
    }
  }
  const bool is_missing = is_missing_mark(table.text(place));
  if (column.kind == Column::Kind::words) {
    std::ranges::fill(inputs, 0.F);
    const auto word = std::ranges::find(column.words, word_in(table, place));
    if (word != column.words.end()) inputs[word - column.words.begin()] = 1;
    return is_missing || word != column.words.end();
  }
  if (is_missing && column.fill) {
    inputs[0] = *column.fill;
    return false;
  }
  const std::optional<float> value =
      column.kind == Column::Kind::number ? table.single(place) : truth_of(word_in(table, place));
  if (!value) throw table.refusal(place, "is neither true nor false");
  inputs[0] = *value;
  return true;
}

}  // namespace starling
