#include "dnn/answers.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

namespace starling::dnn {
namespace {

/// Over twice as quick as fmt, which shows beside a small network.
std::string with_six_decimals(float value) {
  std::array<char, 48> text{};
  return {text.data(),
          std::to_chars(text.data(), text.data() + text.size(), value, std::chars_format::fixed, 6)
              .ptr};
}

}  // namespace

Answers::Answers(const Schema& trained, Reading reading, Dataset& data,
                 std::vector<std::string> files)
    : classifies_(trained.task != Goal::regress),
      reading_(reading),
      each_(narrow<std::size_t>(classifies_
                                    ? std::min<Index>(reading.top, std::ssize(trained.classes))
                                    : reading.outputs)),
      classes_(trained.classes),
      known_(classes_.size()),
      labels_(std::exchange(data.labels, {})),
      targets_(std::exchange(data.targets, {})),
      files_(std::move(files)) {
  if (!classifies_) labels_.clear();
  std::vector<std::int32_t> places = find_classes(trained, data.schema.classes);
  for (std::int32_t& label : labels_) {
    if (label >= 0 && places[label] < 0) {
      places[label] = narrow<std::int32_t>(classes_.size());
      classes_.push_back(data.schema.classes[label]);
    }
    if (label >= 0) label = places[label];
  }
  for (const std::string& name : classes_) cells_.push_back(csv_cell(name));
}

bool Answers::add(std::span<const float> outputs) {
  if (outputs.empty()) {
    entries_.resize(entries_.size() + each_, {-1, NAN});
    return true;
  }
  // The logarithm of a probability of 0 is a score too.
  if (!std::ranges::all_of(
          outputs, [&](float value) { return std::isfinite(value) || (classifies_ && value < 0); }))
    return false;
  if (!classifies_) {
    for (const float value : outputs) entries_.push_back({0, value});
    return true;
  }
  // One output is the second class's score against 0, or its probability.
  const std::array<float, 2> pair{reading_.are_probabilities ? 1 - outputs[0] : 0, outputs[0]};
  if (outputs.size() == 1) outputs = pair;
  const double largest = std::ranges::max(outputs);
  double sum = reading_.are_probabilities ? 1 : 0;
  chances_.clear();
  for (const float output : outputs) {
    const double chance = reading_.are_probabilities ? output : std::exp(output - largest);
    if (!reading_.are_probabilities) sum += chance;
    chances_.emplace_back(-chance, narrow<std::int32_t>(chances_.size()));
  }
  if (std::isnan(sum)) return false;
  std::ranges::partial_sort(chances_, chances_.begin() + narrow<std::ptrdiff_t>(each_));
  for (const auto& [chance, label] : std::span(chances_).first(each_))
    entries_.push_back({label, static_cast<float>(-chance / sum)});
  return true;
}

std::string Answers::label(std::size_t at, std::size_t rank) const {
  const Entry& entry = entries_[at * each_ + rank];
  return entry.label < 0 ? ""
         : classifies_   ? classes_[entry.label]
                         : fmt::format("{}", entry.value);
}

std::string Answers::csv_header() const {
  std::string line;
  for (std::size_t rank = 0; rank < each_; ++rank) {
    const std::string ending = rank == 0 ? "" : fmt::format("_{}", rank + 1);
    line += ",label" + ending + (classifies_ ? ",probability" + ending : "");
    if (rank == 0 && labels_.size() + targets_.size() > 0) line += ",actual";
  }
  return line.substr(1) + (has_files() ? ",image" : "");
}

std::string Answers::csv_row(std::size_t at) const {
  std::string line;
  for (std::size_t rank = 0; rank < each_; ++rank) {
    if (rank > 0) line += ',';
    const Entry& entry = entries_[at * each_ + rank];
    if (entry.label >= 0) line += classifies_ ? cells_[entry.label] : label(at, rank);
    if (classifies_) line += ',' + (std::isnan(entry.value) ? "" : with_six_decimals(entry.value));
    if (rank == 0 && !labels_.empty()) line += ',' + (labels_[at] < 0 ? "" : cells_[labels_[at]]);
    if (rank == 0 && !targets_.empty())
      line += ',' + (std::isnan(targets_[at]) ? "" : fmt::format("{}", targets_[at]));
  }
  if (has_files()) line += ',' + csv_cell(files_[at]);
  return line;
}

bool Answers::counts(std::size_t at) const {
  return entries_[at * each_].label >= 0 &&
         (labels_.empty() ? !targets_.empty() && !std::isnan(targets_[at]) : labels_[at] >= 0);
}

Index Answers::labelled() const {
  Index count = 0;
  for (std::size_t at = 0; at < size(); ++at) count += counts(at) ? 1 : 0;
  return count;
}

double Answers::accuracy(std::size_t ranks) const {
  Index right = 0;
  for (std::size_t at = 0; at < size(); ++at) {
    if (counts(at))
      right += std::ranges::count(std::span(entries_).subspan(at * each_, ranks), labels_[at],
                                  &Entry::label);
  }
  return static_cast<double>(right) / static_cast<double>(labelled());
}

double Answers::root_mean_square_error() const {
  double sum = 0;
  for (std::size_t at = 0; at < size(); ++at)
    sum += counts(at) ? std::pow(value(at) - targets_[at], 2) : 0;
  return std::sqrt(sum / static_cast<double>(labelled()));
}

double Answers::r_squared() const {
  const auto count = static_cast<double>(labelled());
  double mean = 0;
  double variance = 0;
  for (std::size_t at = 0; at < size(); ++at) mean += counts(at) ? targets_[at] / count : 0;
  for (std::size_t at = 0; at < size(); ++at)
    variance += counts(at) ? std::pow(targets_[at] - mean, 2) / count : 0;
  return variance > 0 ? 1 - std::pow(root_mean_square_error(), 2) / variance : 0;
}

std::optional<std::string> Answers::unknown_label() const {
  return classes_.size() > known_ ? std::optional(classes_[known_]) : std::nullopt;
}

}  // namespace starling::dnn
