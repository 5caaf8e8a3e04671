#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <starling/view.hpp>

namespace starling {

/// What the user has said about a text table. The rest is found from its content.
struct TableFormat {
  std::optional<bool> header;
  /// A space stands for any run of spaces and tabs.
  std::optional<char> delimiter;
  /// A point or a comma. Once it is known, numbers may have thousands separators.
  std::optional<char> decimal;

  bool operator==(const TableFormat&) const = default;
};

/// Reads a text table of any length row by row, in the forms that docs/reference/tables.md lists. A
/// line is a row, or is plainly none, or throws an InputError that names it and the option that
/// settles it.
///
///     const auto table = open_table(path, format, {"mass"});
///     const Index mass = table->column("mass");
///     while (table->next()) masses.push_back(table->number(mass));
///
/// Columns count from 0, and leave out empty columns and an unnamed first column of row labels.
class TableReader {
 public:
  static constexpr Index longest_row_bytes = Index{32} << 20;
  static constexpr Index most_columns = Index{1} << 20;

  virtual ~TableReader() = default;

  virtual Index columns() const = 0;
  /// The name of each column as the file spells it, or nothing for a table without a header.
  virtual const std::vector<std::string>& header() const = 0;
  /// What the header has in brackets after a column's name, or else what stands for it in a line of
  /// units.
  virtual std::string unit(Index column) const = 0;
  /// Ignores letter case, spaces, underscores and a unit in brackets. Throws if two columns match.
  virtual std::optional<Index> find(std::string_view name) const = 0;
  /// The same, but throws if there is no such column.
  virtual Index column(std::string_view name) const = 0;
  /// Says that only these columns hold numbers, so that `#2` in another is a name and no comment.
  virtual void expect_numbers_in(std::span<const Index> columns) = 0;

  /// Moves to the next row, or returns false after the last. Throws if there is none at all. Read
  /// to the end before trusting the numbers: only then is it known whether 1,234 is ambiguous.
  virtual bool next() = 0;
  /// The line on which the row starts, counted from 1.
  virtual Index line() const = 0;
  /// Empty, unless a line that starts with `# ` was read as a row: it may be meant as a comment.
  virtual std::string warning() const = 0;
  /// The share of the file read so far, for progress or to estimate the number of rows.
  virtual double fraction_read() const = 0;

  /// A cell of the row, without its quotes and the spaces around it.
  virtual std::string text(Index column) const = 0;
  /// The row's very first cell, which may be in the unnamed column of row labels.
  virtual std::string row_label() const = 0;
  virtual bool has_row_labels() const = 0;
  virtual bool is_quoted(Index column) const = 0;
  /// Always finite, and rounded once.
  virtual double number(Index column) = 0;
  virtual float single(Index column) = 0;
  /// Nothing for a cell that is empty, a word or NaN.
  virtual std::optional<float> find_single(Index column) = 0;

  /// `FILE, line 3, column 1 (mass): "-2" CAUSE`, where CAUSE is such as "is negative".
  virtual InputError refusal(Index column, std::string_view cause) const = 0;
  /// `FILE, line 3: CAUSE`.
  virtual InputError row_refusal(std::string_view cause) const = 0;
};

/// `names` are columns that the caller expects: the line that has them is the header, even if it
/// also holds numbers. Otherwise the header, if any, is a line of words above the numbers.
std::unique_ptr<TableReader> open_table(const std::string& path, const TableFormat& format,
                                        const std::vector<std::string>& names = {});

/// The places of the columns with these names, or of all if there are no names. The table is told
/// to expect numbers in them.
std::vector<Index> choose_columns(TableReader& table, const std::vector<std::string>& names);

/// A user's words as one cell of a comma-separated row: quoted where needed, and behind an
/// apostrophe if a spreadsheet would run them as a formula. A number stays as it is.
std::string csv_cell(std::string_view words);

}  // namespace starling
