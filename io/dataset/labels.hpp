#pragma once

#include <cstdint>
#include <map>
#include <string>

#include <starling/io/dataset.hpp>
#include <starling/io/table.hpp>

namespace starling {

/// Whether a name would come back unchanged from a model file. It is in model/metadata.cpp.
bool is_utf8(const std::string& name);
/// Makes every run of white space one space, as words that look alike must be one.
std::string plainly_spaced(std::string text);

/// Numbers the distinct labels of a table's column as they come.
class Classes {
 public:
  /// Unless the task is known, there may be any number of labels that are numbers.
  explicit Classes(const ColumnChoice& choice) : choice_(choice) {}

  /// The number of the row's label, or -1 for a blank. `feature` is any column of numbers.
  std::int32_t of(const TableReader& table, Index column, Index feature);
  /// Whether the labels that `of` has numbered look like amounts, and not like classes.
  bool are_measurements(const std::vector<std::int32_t>& labels) const;
  /// Names the classes, numbers in order and then words, and renumbers the labels to match.
  void sort_into(Dataset& data) const;

 private:
  const ColumnChoice& choice_;
  bool quoted_as_text_ = false;
  bool overflowed_ = false;
  std::map<std::string, std::int32_t> seen_;
};

}  // namespace starling
