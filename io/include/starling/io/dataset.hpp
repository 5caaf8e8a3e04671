#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <starling/io/table.hpp>
#include <starling/view.hpp>

namespace starling {

class NpyFile;
class Scratch;

/// Rows of numbers, held as bytes for as long as every value is one. Past a quarter of the node's
/// free memory they lie in a temporary file.
class Samples {
 public:
  Samples() = default;
  /// `source` names them in messages. `sharers` are the processes that divide the node's memory.
  Samples(std::string source, Index width, Index expected_bytes = 0, int sharers = 1);
  /// These use the values where they lie, so those must outlive them. Nothing may be appended.
  Samples(std::string source, Index width, std::span<const std::uint8_t> values);
  Samples(std::string source, Index width, std::span<const float> values);

  Index width() const { return width_; }
  bool are_bytes() const { return are_bytes_; }
  Index row_bytes() const { return width_ * (are_bytes_ ? 1 : 4); }
  Index count() const;
  float largest() const { return largest_; }

  /// Values need not come in whole rows.
  void append(std::span<const std::uint8_t> bytes);
  /// From then on all values are floats: bytes, earlier ones too, are divided by `divisor`.
  void append(std::span<const float> reals);

  /// Null while they lie in a file.
  const std::byte* memory() const;
  /// Fills `rows` from the row `first` on, as they are held.
  void read(Index first, std::span<std::byte> rows) const;
  /// The same as floats, without the divisor.
  void read(Index first, std::span<float> values) const;
  std::uint64_t checksum(std::uint64_t seed) const;

  /// A byte stands for its value divided by this.
  float divisor = 1;

 private:
  std::shared_ptr<Scratch> store_;
  Index width_ = 0;
  Index room_ = 0;
  bool are_bytes_ = true;
  float largest_ = 0;
};

/// Whether a network picks a class, or estimates a number.
enum class Goal : std::uint8_t { classify, regress };

/// What a table's column is to a network.
struct Column {
  /// `truth` is yes or no, and `words` are categories. The last three give no input: row numbers,
  /// names that do not repeat, and no values at all.
  enum class Kind : std::uint8_t { number, truth, words, index, names, empty };

  std::string name;  ///< Empty if the table had no header.
  Kind kind = Kind::number;
  std::optional<float> fill;       ///< For an empty cell. Without it, that is refused.
  std::vector<std::string> words;  ///< In lower case. Each is an input that is 1 or 0.
  Index blanks = 0;                ///< The empty cells that were met.

  Index width() const {
    return kind == Kind::words ? std::ssize(words) : kind <= Kind::truth ? 1 : 0;
  }
};

/// What the inputs and outputs of a network mean. Any part may be unknown.
struct Schema {
  std::optional<Goal> task;
  std::vector<std::string> classes;
  std::vector<Column> columns;  ///< Of a table: all but the labels and those that were ignored.
  std::string label;            ///< Of a table: the column of the labels.
  std::vector<Index> shape;     ///< Of an image: its height, its width and any channels.
  /// Whether the classes are spelt as a table had them. If not, those that are numbers stand for
  /// any spelling of their value.
  bool classes_as_typed = false;
  /// What bytes are divided by, or 0 if that is unknown or the samples were no bytes.
  float divisor = 0;
};

struct Dataset {
  static constexpr Index most_classes = 65536;
  static constexpr Index most_features = Index{1} << 24;

  Samples samples;
  /// For each sample its place in `schema.classes`, or -1 if blank. Empty if there are no labels.
  std::vector<std::int32_t> labels;
  /// In their place for a regression, with NaN for a blank.
  std::vector<double> targets;
  Schema schema;
  /// How many of the samples, at the end, are the data's own test set.
  Index test_count = 0;
  /// Whether a table's first column was passed over for want of a name.
  bool has_row_labels = false;
};

/// Whether any file in the folder has the name of an IDX file of images.
bool has_idx_files(const std::string& folder);
/// Reads the training set and then any test set of a folder of IDX files, gzipped or not.
Dataset read_idx_training(const std::string& folder);
/// Reads the folder's test set alone, whose labels may be absent.
Dataset read_idx_test(const std::string& folder);

/// Which columns of a table to read. A column is given by its name, or by its number from 1.
struct ColumnChoice {
  std::string label;
  bool label_is_optional = false;
  /// For predicting: a label may be blank, and no two are made one class.
  bool for_prediction = false;
  /// Left out, it follows from the labels.
  std::optional<Goal> task;
  /// Those that a model was trained on. If empty, they are all but the label and the `ignored`.
  std::vector<Column> columns;
  std::vector<std::string> ignored;
  std::vector<std::string> kept;  ///< Are features even if they look like row numbers.
  TableFormat format;
};

/// Reads a text table with a row for each sample. Its classes are the distinct labels, in order.
Dataset read_labelled_table(const std::string& path, const ColumnChoice& choice,
                            const std::function<void(const std::string&)>& warn);

/// Reads an array whose first axis counts the samples. With three or four axes, they are images.
Dataset read_array_samples(NpyFile& array, const std::string& path);
/// Adds a label to each of those, from the column `label` of a table or else its only one.
void read_labels(const std::string& path, const ColumnChoice& choice, Dataset& data);

/// For each of `labels` its place among the classes of `schema`, or -1 if it is none of them.
std::vector<std::int32_t> find_classes(const Schema& schema,
                                       const std::vector<std::string>& labels);

}  // namespace starling
