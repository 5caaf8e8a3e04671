#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include <starling/io/dataset.hpp>
#include <starling/io/matrix.hpp>

#include "dataset/column_survey.hpp"
#include "dataset/labels.hpp"

namespace starling {
namespace {

/// Calls `take` at each row of a table of labels, with the labels' column and another.
void for_each_label(const std::string& path, const ColumnChoice& choice,
                    const std::function<void(TableReader&, Index label, Index other)>& take) {
  const std::string name = choice.label.empty() ? "label" : choice.label;
  const auto table = open_table(path, choice.format, {name});
  const Index label = table->columns() == 1 ? 0 : table->column(name);
  while (table->next()) take(*table, label, (label + 1) % table->columns());
}

/// The samples of an array that Python has lent, if they already have the form in which `Samples`
/// would hold them.
std::optional<Samples> borrowed(const NpyFile& array, const std::string& path, Index width) {
  const void* bytes = array.in_memory('u', 1);
  const void* floats = array.in_memory('f', sizeof(float));
  if (bytes == nullptr && floats == nullptr) return std::nullopt;
  const auto count = narrow<std::size_t>(array.shape()[0] * width);
  if (bytes != nullptr)
    return Samples(path, width, std::span(static_cast<const std::uint8_t*>(bytes), count));
  const std::span values(static_cast<const float*>(floats), count);
  if (std::ranges::all_of(values, is_byte) ||
      !std::ranges::all_of(values, [](float x) { return std::isfinite(x); }))
    return std::nullopt;
  return Samples(path, width, values);
}

Samples copied(NpyFile& array, const std::string& path, Index width) {
  const Index count = array.shape()[0];
  Samples samples(path, width, count * width);
  const Index at_once = divide_up(Index{1} << 15, width);
  const NpyFile::Storage stored = array.storage();
  std::vector<float> reals;
  std::vector<std::uint8_t> bytes;
  for (Index first = 0; first < count; first += at_once) {
    const Range rows = Range{first, first + at_once}.within({0, count});
    if (stored.kind == 'u' && stored.element_bytes == 1 && !stored.by_columns) {
      const Bytes read = array.read_stored_rows(rows);
      samples.append({reinterpret_cast<const std::uint8_t*>(read.data()), read.size()});
      continue;
    }
    const std::vector<double> values = array.read_rows(rows);
    if (samples.are_bytes() && std::ranges::all_of(values, is_byte)) {
      bytes.assign(values.begin(), values.end());
      samples.append(bytes);
      continue;
    }
    reals.assign(values.begin(), values.end());
    const auto bad = std::ranges::find_if(reals, [](float x) { return !std::isfinite(x); });
    if (bad != reals.end()) {
      throw InputError(fmt::format("{}: sample {} holds {}; drop it, or fill in a number", path,
                                   first + (bad - reals.begin()) / width + 1,
                                   values[bad - reals.begin()]));
    }
    samples.append(reals);
  }
  return samples;
}

}  // namespace

Dataset read_array_samples(NpyFile& array, const std::string& path) {
  const std::vector<Index>& shape = array.shape();
  if (shape.size() < 2 || shape.size() > 4) {
    throw InputError(path +
                     " needs the shape (samples, features), (samples, rows, columns) or (samples, "
                     "rows, columns, channels)");
  }
  const Index width = std::accumulate(shape.begin() + 1, shape.end(), Index{1}, std::multiplies());
  if (width > Dataset::most_features) {
    throw InputError(fmt::format("{} has over {} features", path, Dataset::most_features));
  }
  std::optional<Samples> lent = borrowed(array, path, width);
  Dataset data{.samples = lent ? std::move(*lent) : copied(array, path, width)};
  if (shape.size() == 2) return data;
  data.schema.shape = {shape.begin() + 1, shape.end()};
  if (data.samples.largest() > 1) data.samples.divisor = 255;
  return data;
}

void read_labels(const std::string& path, const ColumnChoice& choice, Dataset& data) {
  Classes classes(choice);
  if (choice.task != Goal::regress) {
    for_each_label(path, choice, [&](TableReader& table, Index label, Index other) {
      if (is_missing_mark(table.text(label)) && !table.is_quoted(label))
        throw table.refusal(label, "is no label; drop that sample");
      data.labels.push_back(classes.of(table, label, other));
    });
  }
  const bool regresses =
      choice.task ? choice.task == Goal::regress : classes.are_measurements(data.labels);
  data.schema.task = regresses ? Goal::regress : Goal::classify;
  if (regresses) {
    data.labels.clear();
    for_each_label(path, choice, [&](TableReader& table, Index label, Index /*other*/) {
      data.targets.push_back(table.number(label));
    });
  } else if (std::ranges::min(data.labels) < 0) {
    throw InputError(path + " has an empty label; drop that sample");
  } else {
    classes.sort_into(data);
  }
  if (const Index count = std::ssize(data.labels) + std::ssize(data.targets);
      count != data.samples.count()) {
    const bool by_one = std::abs(count - data.samples.count()) == 1 && !choice.format.header;
    throw InputError(
        fmt::format("{} has {} labels for {} samples{}", path, count, data.samples.count(),
                    by_one ? "; if its first line was misread, give --header yes or no" : ""));
  }
}

}  // namespace starling
