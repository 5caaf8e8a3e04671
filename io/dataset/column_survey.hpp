#pragma once

#include <map>

#include <starling/io/dataset.hpp>

namespace starling {

inline bool is_byte(double value) {
  return value >= 0 && value <= 255 && value == static_cast<int>(value);
}

/// Whether a cell is empty, or says that its value is missing.
bool is_missing_mark(std::string_view cell);

/// Looks at all the cells of a column, and then says what it holds.
class ColumnSurvey {
 public:
  /// `may_be_index` is false for a column that must stay. `is_first` is true for the table's first.
  ColumnSurvey(Column column, bool may_be_index, bool is_first);

  /// Returns the cell if it is a number.
  std::optional<float> add(TableReader& table, Index place);
  /// Throws an InputError for numbers with a stray word among them.
  Column result() const;

 private:
  bool is_index() const;
  bool has_categories() const;
  std::vector<std::string> common_words() const;

  Column column_;
  bool has_index_name_ = false;
  bool counts_rows_ = false;  // 0, 1, 2 or 1, 2, 3
  Index numbers_ = 0;
  double sum_ = 0;
  std::vector<float> values_;  // the first few that differ
  std::vector<double> ids_;    // all, under the name of an index
  std::map<std::string, Index> words_;
  Index word_cells_ = 0;
  std::string first_objection_;
  std::string encoding_objection_;
};

/// Writes the inputs for a cell. Returns false if the cell was a word that the column lacks, or if
/// it was filled in.
bool encode_cell(TableReader& table, Index place, const Column& column, std::span<float> inputs);

}  // namespace starling
