#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include <starling/effort.hpp>
#include <starling/io/dataset.hpp>
#include <starling/io/table.hpp>
#include <starling/job_files.hpp>
#include <starling/text.hpp>

#include "dataset/column_survey.hpp"
#include "dataset/labels.hpp"
#include "table/cells.hpp"
#include "table/layout.hpp"

namespace starling {
namespace {

using Warn = std::function<void(const std::string&)>;

constexpr const char* default_label = "label";

std::optional<Index> number_in(const std::string& name) {
  Index number = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), number);
  if (error != std::errc() || end != name.data() + name.size()) return std::nullopt;
  return number;
}

/// The names by which the header is known. One word will do, but numbers only all together.
std::vector<std::string> header_marks(const std::string& label, std::vector<std::string> features) {
  const auto word = std::ranges::find_if_not(features, table::is_number);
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

/// The places of named columns, without a search of the whole header for each.
std::vector<Index> named_features(const TableReader& table, const std::vector<Column>& columns) {
  std::multimap<std::string, Index> exact;
  std::multimap<std::string, Index> alike;
  for (const std::string& name : table.header()) {
    exact.emplace(name, std::ssize(exact));
    alike.emplace(table::key_of(name), std::ssize(alike));
  }
  std::vector<Index> places;
  places.reserve(columns.size());
  for (const Column& column : columns) {
    const std::string key = table::key_of(column.name);
    places.push_back(exact.count(column.name) == 1 ? exact.find(column.name)->second
                     : alike.count(key) == 1
                         ? alike.find(key)->second
                         : with_remedy("the model was trained on that column",
                                       [&] { return table.column(column.name); }));
  }
  return places;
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

/// With their names, if those tell them apart, so that a model can find them in another table.
std::vector<Column> columns_at(const TableReader& table, std::span<const Index> places) {
  std::vector<Column> columns(places.size());
  std::set<std::string> names{""};
  for (std::size_t at = 0; at < places.size() && !table.header().empty(); ++at) {
    columns[at].name = table.header()[narrow<std::size_t>(places[at])];
    if (!names.insert(columns[at].name).second || !is_utf8(columns[at].name))
      return std::vector<Column>(places.size());
  }
  return columns;
}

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

/// A header such as `name,1990,2000` looks like a row, but no other row has its word as a label.
void refuse_header_as_sample(const std::string& path, Index line, const Dataset& data) {
  if (data.labels.empty() || std::ranges::count(data.labels, data.labels[0]) > 1) return;
  const std::string& label = data.schema.classes[narrow<std::size_t>(data.labels[0])];
  if (table::is_number(label)) return;
  throw InputError(
      fmt::format("{}, line {}: no other row has the label \"{}\", so this may be a header; give "
                  "--header yes or --header no",
                  path, line, table::excerpt(label)));
}

/// One pass over a table, into a data set.
class TablePass {
 public:
  /// Without `columns`, it takes all that the choice leaves, as numbers.
  TablePass(const std::string& path, const ColumnChoice& choice, const std::vector<Column>& columns)
      : path_(path), choice_(choice), classes_(choice) {
    const std::string label_name = choice.label.empty() ? default_label : choice.label;
    std::vector<Column> used = columns;
    std::erase_if(used, [](const Column& column) { return column.width() == 0; });
    std::vector<std::string> names;
    for (const Column& column : choice.columns) {
      if (column.width() > 0 && !column.name.empty()) names.push_back(column.name);
    }
    const auto open = choice.for_prediction ? table::open_every_row : open_table;
    table_ = open(path, choice.format, header_marks(label_name, names));
    label_ = choice.label_is_optional
                 ? table_->find(label_name)
                 : column_for(*table_, label_name,
                              "give --label the name or number of the labels' column");
    const bool by_name = !names.empty() && !table_->header().empty();
    places_ =
        by_name ? named_features(*table_, used) : other_columns(*table_, label_, choice.ignored);
    if (places_.empty()) throw InputError(path + " has no column of features beside the labels");
    table_->expect_numbers_in(places_);
    // A table of another width is read as numbers, for the caller to refuse.
    data.schema.columns = places_.size() == used.size()      ? used
                          : places_.size() == columns.size() ? columns
                                                             : columns_at(*table_, places_);
    for (const Column& column : data.schema.columns)
      row_.resize(row_.size() + narrow<std::size_t>(column.width()));
    if (std::ssize(row_) > Dataset::most_features)
      throw InputError(fmt::format("{} makes over {} inputs", path, Dataset::most_features));
    data.samples = Samples(path, std::ssize(row_));
    data.has_row_labels = table_->has_row_labels();
    if (label_)
      data.schema.label = table_->header().empty() ? std::to_string(*label_ + 1)
                                                   : table_->header()[narrow<size_t>(*label_)];
  }

  /// Finds what the columns hold, and the task. Returns whether the table was plain numbers with
  /// classes, and so is read already.
  bool survey() {
    std::set<Index> kept;
    for (const std::string& name : choice_.kept)
      kept.insert(column_for(*table_, name, "check --keep"));
    if (label_ && kept.contains(*label_))
      throw InputError("--keep: that is the column of the labels");
    std::vector<ColumnSurvey> surveys;
    for (std::size_t at = 0; at < places_.size() && choice_.columns.empty(); ++at) {
      surveys.emplace_back(data.schema.columns[at],
                           places_.size() > 1 && !kept.contains(places_[at]), places_[at] == 0);
    }
    bool is_plain = !surveys.empty();
    while (next()) {
      if (choice_.task != Goal::regress)
        data.labels.push_back(classes_.of(*table_, label_.value_or(0), places_[0]));
      for (std::size_t at = 0; at < surveys.size(); ++at) {
        const std::optional<float> number = surveys[at].add(*table_, places_[at]);
        row_[at] = number.value_or(0);
        is_plain = is_plain && number;
      }
      if (is_plain) store_row();
    }
    for (std::size_t at = 0; at < surveys.size(); ++at)
      data.schema.columns[at] = surveys[at].result();
    data.schema.task = choice_.task                             ? *choice_.task
                       : classes_.are_measurements(data.labels) ? Goal::regress
                                                                : Goal::classify;
    return is_plain && data.schema.task == Goal::classify &&
           std::ranges::count(data.labels, -1) == 0 &&
           std::ranges::count(data.schema.columns, 0, &Column::width) == 0;
  }

  void encode(Goal task) {
    data.schema.task = task;
    while (next()) {
      if (label_ && !add_label(task)) continue;
      std::span<float> inputs(row_);
      for (std::size_t at = 0; at < places_.size(); ++at) {
        const Column& column = data.schema.columns[at];
        const auto width = narrow<std::size_t>(column.width());
        const auto encode_it = [&] {
          return encode_cell(*table_, places_[at], column, inputs.first(width));
        };
        const char* remedy = choice_.columns.empty() ? "or leave the column out with --ignore"
                                                     : "the model needs that column";
        if (width > 0 && !with_remedy(remedy, encode_it) && !choice_.columns.empty() &&
            odd_cells_++ == 0) {
          first_odd_ =
              table_
                  ->refusal(places_[at], column.fill ? "counts as the mean of the training data"
                                                     : "is none of the words that the model knows")
                  .what();
        }
        inputs = inputs.subspan(width);
      }
      store_row();
    }
  }

  Dataset finish(const Warn& warn) {
    classes_.sort_into(data);
    if (data.samples.count() == 0) throw InputError(path_ + " has no row with a label");
    if (table_->header().empty() && !choice_.format.header && !choice_.for_prediction)
      refuse_header_as_sample(path_, first_line_, data);
    if (!table_->warning().empty()) warn(table_->warning());
    if (odd_cells_ > 0)
      warn(first_odd_ + (odd_cells_ > 1
                             ? fmt::format("; {} cells in all are empty or unknown", odd_cells_)
                             : ""));
    if (unlabelled_ > 0)
      warn(fmt::format("{} has {} without a label, left out", path_,
                       unlabelled_ == 1 ? "a row" : counted(unlabelled_, "row")));
    warn_of_letter_case(path_, data.schema, warn);
    if (!choice_.for_prediction) warn_of_missing_marks(path_, data.schema, warn);
    return std::move(data);
  }

  Dataset data;

 private:
  /// The first row shows which columns hold words, where `#` may start a name and no comment.
  bool next() {
    if (!table_->next()) return false;
    if (first_line_ > 0) return true;
    first_line_ = table_->line();
    std::vector<Index> numbers = places_;
    std::erase_if(numbers, [&](Index place) { return table::is_name(table_->text(place)); });
    if (!numbers.empty()) table_->expect_numbers_in(numbers);
    return true;
  }

  /// Returns false for a row that is left out.
  bool add_label(Goal task) {
    const Index label = label_.value_or(0);
    const std::int32_t place = task == Goal::classify ? classes_.of(*table_, label, places_[0]) : 0;
    const bool is_blank = task == Goal::classify ? place < 0 : is_missing_mark(table_->text(label));
    if (is_blank && !choice_.for_prediction) {
      ++unlabelled_;
      return false;
    }
    if (task == Goal::classify) {
      data.labels.push_back(place);
      return true;
    }
    data.targets.push_back(is_blank ? NAN : with_remedy("or give --task classify", [&] {
      return table_->number(label);
    }));
    return true;
  }

  void store_row() {
    if (!data.samples.are_bytes() || !std::ranges::all_of(row_, is_byte))
      return data.samples.append(row_);
    bytes_.resize(row_.size());
    std::ranges::transform(row_, bytes_.begin(),
                           [](float value) { return static_cast<std::uint8_t>(value); });
    data.samples.append(bytes_);
  }

  const std::string& path_;
  const ColumnChoice& choice_;
  std::unique_ptr<TableReader> table_;
  std::optional<Index> label_;
  std::vector<Index> places_;  // of the schema's columns
  Classes classes_;
  std::vector<float> row_;
  std::vector<std::uint8_t> bytes_;
  Index first_line_ = 0;
  Index unlabelled_ = 0;
  Index odd_cells_ = 0;
  std::string first_odd_;
};

}  // namespace

Dataset read_labelled_table(const std::string& path, const ColumnChoice& choice, const Warn& warn) {
  if (path.ends_with("-ubyte") || path.ends_with("-ubyte.gz")) {
    throw InputError(path + " is one file of an IDX data set; give the folder that holds it");
  }
  const Effort effort("table_byte", FileStamp::of(path).value_or(FileStamp{}).size);
  Schema found{.task = choice.task, .columns = choice.columns};
  if (!choice.for_prediction) {
    TablePass first(path, choice, choice.columns);
    if (first.survey()) return first.finish(warn);
    found = first.data.schema;
    if (std::ranges::count(found.columns, 0, &Column::width) == std::ssize(found.columns)) {
      throw InputError(path +
                       " has no column of features: beside the labels it has only names, row "
                       "numbers or empty cells");
    }
  }
  TablePass pass(path, choice, found.columns);
  pass.encode(found.task.value_or(Goal::classify));
  return pass.finish(warn);
}

}  // namespace starling
