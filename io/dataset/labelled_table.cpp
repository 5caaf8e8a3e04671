#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <map>
#include <numeric>

#include "core/text.hpp"
#include "dataset/safetensors.hpp"
#include "io/dataset.hpp"
#include "io/table.hpp"
#include "table/cells.hpp"

namespace starling {
namespace {

using Warn = std::function<void(const std::string&)>;

constexpr std::size_t longest_label = 200;
constexpr const char* default_label = "label";

std::optional<Index> number_in(const std::string& name) {
  Index number = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), number);
  if (error != std::errc() || end != name.data() + name.size()) return std::nullopt;
  return number;
}

/// Whether a name would come back unchanged from a model file.
bool is_utf8(const std::string& name) {
  return list_from_text(list_to_text({name})).front() == name;
}

/// The names by which the header is known. One word will do, but numbers only all together.
std::vector<std::string> header_marks(const std::string& label, std::vector<std::string> features) {
  const auto word = std::ranges::find_if_not(features, [](const std::string& name) {
    return table::parse_number<double>(name).has_value();
  });
  if (word != features.end()) features = std::vector{*word};
  if (!number_in(label)) features.push_back(label);
  return features;
}

/// A name in the header comes before a column's number.
std::optional<Index> find_column(const TableReader& table, const std::string& name) {
  if (const auto named = table.find(name)) return named;
  const Index number = number_in(name).value_or(0);
  if (number < 1 || number > table.columns()) return std::nullopt;
  return number - 1;
}

/// Adds a remedy to the message of the table's refusal.
template <class Read>
auto with_remedy(const char* remedy, Read read) {
  try {
    return read();
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}; {}", error.what(), remedy));
  }
}

Index column_for(const TableReader& table, const std::string& name, const char* remedy) {
  const std::optional<Index> found = find_column(table, name);
  return found ? *found : with_remedy(remedy, [&] { return table.column(name); });
}

/// The columns of `names`, without a search of the whole header for each.
std::vector<Index> named_features(const TableReader& table, const std::vector<std::string>& names) {
  std::multimap<std::string_view, Index> places;
  for (const std::string& name : table.header()) places.emplace(name, std::ssize(places));
  std::vector<Index> columns;
  columns.reserve(names.size());
  for (const std::string& name : names) {
    columns.push_back(places.count(name) == 1 ? places.find(name)->second
                                              : with_remedy("the model was trained on that column",
                                                            [&] { return table.column(name); }));
  }
  return columns;
}

std::vector<Index> other_columns(const TableReader& table, std::optional<Index> label,
                                 const std::vector<std::string>& ignored) {
  std::vector<Index> columns(narrow<std::size_t>(table.columns()));
  std::iota(columns.begin(), columns.end(), 0);
  if (label) std::erase(columns, *label);
  for (const std::string& name : ignored) {
    std::erase(columns, column_for(table, name, "check --ignore"));
  }
  return columns;
}

/// The features' names, if they tell them apart, so that a model can find them in another table.
std::vector<std::string> names_of(const TableReader& table, std::span<const Index> features) {
  if (table.header().empty()) return {};
  std::vector<std::string> names;
  names.reserve(features.size());
  for (const Index column : features) names.push_back(table.header()[narrow<std::size_t>(column)]);
  std::vector<std::string> sorted = names;
  std::ranges::sort(sorted);
  const bool distinct = std::ranges::adjacent_find(sorted) == sorted.end();
  if (!distinct || sorted.front().empty() || !std::ranges::all_of(names, is_utf8)) return {};
  return names;
}

/// Makes every run of white space one space, as labels that look alike must be one class.
std::string plainly_spaced(std::string text) {
  constexpr std::string_view no_break_space = "\xc2\xa0";
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text.compare(at, no_break_space.size(), no_break_space) == 0) text[++at] = ' ';
    if (std::isspace(text[at] & 0xff) == 0) {
      plain += text[at];
    } else if (!plain.empty() && plain.back() != ' ') {
      plain += ' ';
    }
  }
  if (plain.ends_with(' ')) plain.pop_back();
  return plain;
}

/// Numbers the distinct labels as they come. 1 and 1.0 are one class.
class Classes {
 public:
  std::int32_t of(TableReader& table, Index column, bool may_be_blank) {
    Key key{!table.is_number(column), 0, plainly_spaced(table.text(column))};
    auto& [is_word, value, name] = key;
    if (name.empty() && may_be_blank) return -1;
    if (name.empty()) table.refuse(column, "is empty; every row needs a label");
    if (name.size() > longest_label) table.refuse(column, "is too long for a label");
    if (std::ranges::any_of(name, [](unsigned char letter) { return letter < ' '; })) {
      table.refuse(column, "has a control character in it");
    }
    // "nan" and "inf" are words here.
    is_word = is_word || name.find_first_of("0123456789") == std::string::npos;
    if (!is_word) value = table.number(column) + 0.0, name = fmt::to_string(value);
    const auto [place, is_new] = seen_.emplace(key, static_cast<std::int32_t>(seen_.size()));
    if (is_new && !is_utf8(name)) table.refuse(column, "is not UTF-8; save the table as UTF-8");
    if (std::ssize(seen_) > Dataset::most_classes) {
      table.refuse(column, fmt::format("makes more than {} classes", Dataset::most_classes));
    }
    return place->second;
  }

  /// Renumbers the labels so that numbers come in order, and then words.
  void sort_into(Dataset& data) const {
    std::vector<std::int32_t> places(seen_.size());
    for (const auto& [key, arrival] : seen_) {
      places[arrival] = static_cast<std::int32_t>(data.schema.classes.size());
      data.schema.classes.push_back(std::get<std::string>(key));
    }
    for (std::int32_t& label : data.labels) label = label < 0 ? label : places[label];
    if (seen_.empty()) data.labels.clear();
  }

 private:
  using Key = std::tuple<bool, double, std::string>;
  std::map<Key, std::int32_t> seen_;
};

void warn_of_letter_case(const std::string& path, const Schema& schema, const Warn& warn) {
  std::map<std::string, std::string> spellings;
  for (const std::string& name : schema.classes) {
    if (const auto [other, is_new] = spellings.emplace(lower_case(name), name); !is_new) {
      return warn(fmt::format("{} has the labels \"{}\" and \"{}\", which count as two classes",
                              path, other->second, name));
    }
  }
}

void warn_of_missing_marks(const std::string& path, const Schema& schema, const Warn& warn) {
  constexpr std::array marks{"NA", "N/A", "n/a", "#N/A", "nan", "NaN", "null", "NULL", "?"};
  const auto mark = std::ranges::find_first_of(schema.classes, marks);
  if (mark == schema.classes.end()) return;
  warn(
      fmt::format("{} has the label \"{}\", which counts as a class; remove its rows if it "
                  "means that the label is missing",
                  path, *mark));
}

/// Whether a table without a header starts as pandas' default one does.
bool starts_with_column_numbers(const Samples& samples, std::span<const Index> columns) {
  for (Index x = 0; const Index column : columns) {
    if (samples(0, x++) != static_cast<float>(column)) return false;
  }
  return columns.size() > 2;
}

/// A row may have been lost as a comment, or a header taken for a row.
void warn_of_doubtful_rows(const std::string& path, const TableReader& table,
                           const Samples& samples, std::span<const Index> features,
                           const Warn& warn) {
  if (table.commented_line() > 0 && std::ranges::min(features) > 0) {
    warn(
        fmt::format("{}, line {}: lines that start with # or % are skipped as comments; if this "
                    "one is a sample, put its first cell in quotes",
                    path, table.commented_line()));
  }
  if (table.header().empty() && starts_with_column_numbers(samples, features)) {
    warn(
        fmt::format("{}: the first row, which counts 0, 1, 2..., is taken as a sample; remove it "
                    "if it numbers the columns",
                    path));
  }
}

void read_features(TableReader& table, std::span<const Index> columns, std::span<float> row) {
  for (std::size_t x = 0; x < row.size(); ++x) table.numbers(row.subspan(x, 1), columns[x]);
}

/// Grows the store towards the size that the rest of the file suggests, if memory allows.
template <class T>
void append(std::vector<T>& store, std::span<const float> row, const TableReader& table,
            const std::string& path) {
  if (const std::size_t needed = store.size() + row.size(); needed > store.capacity()) {
    const double growth = std::clamp(1.05 / (table.fraction_read() + 1e-9), 1.25, 8.0);
    const double wanted = growth * static_cast<double>(needed);
    require_room_for_samples(path, wanted * sizeof(T));
    store.reserve(static_cast<std::size_t>(wanted));
  }
  for (const float value : row) store.push_back(static_cast<T>(value));
}

bool is_byte(float value) {
  return value >= 0 && value <= 255 && value == static_cast<float>(static_cast<int>(value));
}

}  // namespace

Dataset read_labelled_table(const std::string& path, const ColumnChoice& choice, const Warn& warn) {
  if (path.ends_with("-ubyte") || path.ends_with("-ubyte.gz")) {
    throw InputError(path + " is one file of an IDX data set; give the folder that holds it");
  }
  const std::string label_name = choice.label.empty() ? default_label : choice.label;
  TableReader table(path, header_marks(label_name, choice.features));
  const std::optional<Index> label =
      choice.label_is_optional
          ? table.find(label_name)
          : column_for(table, label_name, "give --label the name or number of the labels' column");
  const std::vector<Index> features = choice.features.empty() || table.header().empty()
                                          ? other_columns(table, label, choice.ignored)
                                          : named_features(table, choice.features);
  if (features.empty()) throw InputError(path + " has no column of features beside the labels");

  Dataset data{.samples = {.width = std::ssize(features)}};
  data.schema.columns = names_of(table, features);
  if (label) {
    data.schema.label = table.header().empty() ? std::to_string(*label + 1)
                                               : table.header()[narrow<size_t>(*label)];
  }
  Samples& samples = data.samples;
  Classes classes;
  const char* remedy = choice.features.empty() ? "or leave the column out with --ignore"
                                               : "the model needs that column";
  for (std::vector<float> row(features.size()); table.next();) {
    if (label) data.labels.push_back(classes.of(table, *label, choice.labels_may_be_blank));
    with_remedy(remedy, [&] { read_features(table, features, row); });
    if (samples.reals.empty() && std::ranges::all_of(row, is_byte)) {
      append(samples.bytes, row, table, path);
      continue;
    }
    if (!samples.bytes.empty()) {
      require_room_for_samples(path, 4 * static_cast<double>(samples.bytes.size()));
      samples.reals.reserve(samples.bytes.size());
      samples.widen();
    }
    append(samples.reals, row, table, path);
  }
  classes.sort_into(data);
  warn_of_letter_case(path, data.schema, warn);
  if (!choice.labels_may_be_blank) warn_of_missing_marks(path, data.schema, warn);
  warn_of_doubtful_rows(path, table, samples, features, warn);
  return data;
}

}  // namespace starling
