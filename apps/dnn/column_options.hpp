#pragma once

#include <starling/io/dataset.hpp>
#include <starling/options.hpp>
#include <starling/table_options.hpp>
#include <starling/text.hpp>

namespace starling::dnn {

inline Options::Parser adds_names_to(std::vector<std::string>& names) {
  return [&names](const std::string& list) {
    if (list.empty()) return;
    for (const std::string_view name : split(list, ",")) names.emplace_back(name);
  };
}

/// Declares `--label`, `--ignore` and the options of a table's format.
inline void declare_columns(Options& options, ColumnChoice& choice) {
  options.add("label", choice.label, "COLUMN", "A table's labels: a name, or a number from 1");
  options.add_repeated("ignore", adds_names_to(choice.ignored), "COLUMN,...",
                       "A table's columns that are not features");
  declare_table_formats(options, {&choice.format, 1});
}

/// Refuses those options for data that has no columns.
inline void require_no_columns(const ColumnChoice& choice, const std::string& path) {
  if (choice.label.empty() && choice.ignored.empty() && choice.kept.empty() &&
      choice.format == TableFormat{})
    return;
  throw InputError(
      "--label, --ignore, --keep, --header, --delimiter and --decimal describe a table, which " +
      path + " is not");
}

}  // namespace starling::dnn
