#pragma once

#include <memory>
#include <string>
#include <vector>

#include <starling/io/table.hpp>

#include "io/text_stream.hpp"

namespace starling::table {

/// How a table is written, as judged from its first rows.
struct Layout {
  char delimiter = ',';
  std::vector<std::size_t> places;  ///< Of each column among the cells of a row.
  std::vector<std::size_t> gaps;    ///< The places without a name or values.
  std::vector<std::string> header;  ///< A name for each column, or none.
  std::vector<std::string> units;   ///< The same from a line of units below it.
  Index first_line = 1;             ///< The first below the titles and the header.
};

/// Works out the layout, and moves `text` on past the titles and the header.
Layout read_layout(TextStream& text, TableFormat format, const std::vector<std::string>& names);

/// As `open_table`, for a caller that gives a result for each row. A row of empty cells would put
/// the later results out of step, so it is refused unless it is at the end.
std::unique_ptr<TableReader> open_every_row(const std::string& path, const TableFormat& format,
                                            const std::vector<std::string>& names);

}  // namespace starling::table
