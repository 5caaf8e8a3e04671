#pragma once

#include <starling/io/dataset.hpp>

namespace starling::dnn {

/// What a network's outputs say of each sample, beside the data's own labels if it has any.
class Answers {
 public:
  struct Reading {
    Index outputs = 0;
    Index top = 1;  ///< How many of the likeliest classes are kept.
    /// Whether the network has already made probabilities of its scores.
    bool are_probabilities = false;
  };

  /// Takes the labels out of `data`. `files` name the samples, if they are to be shown.
  Answers(const Schema& trained, Reading reading, Dataset& data, std::vector<std::string> files);

  /// Takes the next sample's outputs, or none for one that could not be read. Returns false if they
  /// are not all numbers.
  bool add(std::span<const float> outputs);

  bool classifies() const { return classifies_; }
  std::size_t size() const { return entries_.size() / each_; }
  std::size_t each() const { return each_; }
  bool has_files() const { return !files_.empty(); }
  const std::string& file(std::size_t at) const { return files_[at]; }
  /// A sample's class of some rank from 0 on, and its probability; or one of its estimates.
  std::string label(std::size_t at, std::size_t rank = 0) const;
  double value(std::size_t at, std::size_t rank = 0) const {
    return entries_[at * each_ + rank].value;
  }

  std::string csv_header() const;
  std::string csv_row(std::size_t at) const;

  /// The samples that were read and have a label.
  Index labelled() const;
  /// The share of them whose label is among their first `ranks` classes.
  double accuracy(std::size_t ranks = 1) const;
  double r_squared() const;
  double root_mean_square_error() const;
  /// A label of the data's that the network does not have.
  std::optional<std::string> unknown_label() const;

 private:
  struct Entry {
    std::int32_t label;  // -1 for a sample that could not be read
    float value;
  };

  bool counts(std::size_t at) const;

  bool classifies_;
  Reading reading_;
  std::size_t each_;
  std::vector<std::string> classes_;  // the model's, and then the data's that it does not know
  std::vector<std::string> cells_;    // the same, as a CSV file has them
  std::size_t known_;
  std::vector<std::int32_t> labels_;  // places in `classes_`, or -1 if blank
  std::vector<double> targets_;
  std::vector<std::string> files_;
  std::vector<Entry> entries_;
  std::vector<std::pair<double, std::int32_t>> chances_;
};

}  // namespace starling::dnn
