#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <starling/view.hpp>

namespace starling {

/// Reads a text table of any length row by row, in the forms that docs/tables.md lists. Whatever is
/// ragged, ambiguous or not a number throws an InputError that names the file and the place.
///
///     TableReader table(path, {"mass"});
///     const Index mass = table.column("mass");
///     while (table.next()) masses.push_back(table.number(mass));
///
/// Columns count from 0, and leave out empty columns and an unnamed first column of row labels.
class TableReader {
 public:
  static constexpr Index longest_row_bytes = Index{32} << 20;
  static constexpr Index most_columns = Index{1} << 20;

  /// `names` are columns that the caller expects: the row that has them is the header, even if it
  /// also holds numbers; names that are numbers count only if all of them are in the row. Otherwise
  /// the header, if any, is a row of words above the numbers. Throws if the table has no rows.
  explicit TableReader(const std::string& path, const std::vector<std::string>& names = {});
  TableReader(const TableReader&) = delete;
  TableReader& operator=(const TableReader&) = delete;
  ~TableReader();

  Index columns() const;
  /// The name of each column as the file spells it, or nothing for a table without a header.
  const std::vector<std::string>& header() const;
  /// Ignores letter case, spaces, underscores and a unit in brackets. Throws if two columns match.
  std::optional<Index> find(std::string_view name) const;
  /// The same, but throws if there is no such column.
  Index column(std::string_view name) const;

  /// Moves to the next row, or returns false after the last. Read to the end before trusting the
  /// numbers: only then is it known whether 1,234 is ambiguous.
  bool next();
  /// The line on which the row starts, counted from 1.
  Index line() const;
  /// The first line so far that was skipped as a comment but is shaped like a row, or 0.
  Index commented_line() const;
  /// The share of the file read so far, for progress or to estimate the number of rows.
  double fraction_read() const;

  /// A cell of the row, without its quotes and the spaces around it.
  std::string text(Index column) const;
  /// The row's cell in the unnamed column of row labels, or else in column 0.
  std::string row_label() const;
  /// Whether the cell is written as a number, for a column that holds either numbers or words.
  bool is_number(Index column) const;
  /// Always finite.
  double number(Index column);
  /// The cells from column `first` on, as many as fit, each rounded once.
  void numbers(std::span<double> values, Index first = 0);
  void numbers(std::span<float> values, Index first = 0);

  /// Throws `FILE, line 3, column 1 (mass): "-2" CAUSE`, where CAUSE is such as "is negative".
  [[noreturn]] void refuse(Index column, std::string_view cause) const;
  /// Throws `FILE, line 3: CAUSE`.
  [[noreturn]] void refuse_row(std::string_view cause) const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// A user's words as one cell of a comma-separated row: quoted where needed, and behind an
/// apostrophe if a spreadsheet would run them as a formula. A number stays as it is.
std::string csv_cell(std::string_view words);

}  // namespace starling
