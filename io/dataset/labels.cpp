#include "dataset/labels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <optional>
#include <tuple>
#include <vector>

#include <starling/text.hpp>

#include "dataset/column_survey.hpp"
#include "table/cells.hpp"

namespace starling {
namespace {

constexpr std::size_t longest_label = 200;

/// "nan" and "inf" are words here.
std::optional<double> value_of(const std::string& label) {
  const std::optional<double> value = table::parse_number<double>(label);
  return value && std::isfinite(*value) ? std::optional(*value + 0.0) : std::nullopt;
}

/// Such as `7.000000e+00`, which a program wrote and nobody typed.
bool is_numpy_number(const std::string& label) {
  return label.size() > 8 && (label.find("e+") != label.npos || label.find("e-") != label.npos);
}

/// The shortest spelling of a label that is plainly a quantity: `7`, `7.000`, `7.5` or NumPy's
/// `7.000000e+00`. Nothing for what may be a code, such as `007`, `7.10` or `7e1`.
std::optional<std::string> as_quantity(std::string label) {
  const std::optional<double> value = value_of(label);
  if (!value) return std::nullopt;
  std::ranges::replace(label, ',', '.');
  const std::string shortest = fmt::format("{}", *value);
  const std::size_t point = label.find('.');
  if (label == shortest || is_numpy_number(label)) return shortest;
  if (point == label.npos) {
    // A whole number may have more digits than a double keeps.
    const bool plain = label[0] != '0' && is_digits(label);
    return plain ? std::optional(label) : std::nullopt;
  }
  if (label.find_first_not_of('0', point + 1) != label.npos) return std::nullopt;
  return label.starts_with("-0.") ? shortest : as_quantity(label.substr(0, point));
}

}  // namespace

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

std::int32_t Classes::of(const TableReader& table, Index column, Index feature) {
  const std::string name = plainly_spaced(table.text(column));
  // Quotes mark text, unless the numbers have them too.
  quoted_as_text_ |= table.is_quoted(column) && !table.is_quoted(feature);
  if (const auto known = seen_.find(name); known != seen_.end()) return known->second;
  if (name.empty()) return -1;
  if (name.size() > longest_label) throw table.refusal(column, "is too long for a label");
  if (std::ranges::any_of(name, [](unsigned char letter) { return letter < ' '; })) {
    throw table.refusal(column, "has a control character in it");
  }
  if (!is_utf8(name)) throw table.refusal(column, "is not UTF-8; save the table as UTF-8");
  if (std::ssize(seen_) == Dataset::most_classes) {
    overflowed_ = !choice_.task && (value_of(name) || is_missing_mark(name));
    if (overflowed_) return -1;
    throw table.refusal(column, fmt::format("makes more than {} classes", Dataset::most_classes));
  }
  return seen_.emplace(name, static_cast<std::int32_t>(seen_.size())).first->second;
}

// Classes are few, or are all common and numbered without gaps. Quotes or leading zeros mark codes.
bool Classes::are_measurements(const std::vector<std::int32_t>& labels) const {
  std::vector<Index> counts(seen_.size());
  for (const std::int32_t label : labels) {
    if (label >= 0) ++counts[label];
  }
  std::map<double, Index> values;
  Index words = 0;
  for (const auto& [name, label] : seen_) {
    // Such as 1,234.5 counts too, so that the regression refuses it with the remedy.
    std::optional<double> value = table::parse_number<double>(name, choice_.format.decimal);
    for (const char mark : {'.', ','})
      value = value ? value : table::parse_number<double>(name, mark);
    if (name.size() > 1 && name[0] == '0' && table::has_digit(name.substr(1, 1)))
      return overflowed_;
    if (value && std::isfinite(*value)) {
      values[*value] += counts[label];
    } else if (!is_missing_mark(name)) {
      ++words;
    }
  }
  const Index kinds = std::ssize(values);
  // A comma needs its quotes, so these say nothing.
  const bool are_text = quoted_as_text_ && std::ranges::none_of(seen_, [](const auto& entry) {
                          return entry.first.find(',') != std::string::npos;
                        });
  if (overflowed_ || are_text || kinds < 5 || 10 * words > kinds) return overflowed_;
  if (2 * kinds > std::ssize(labels)) return true;
  if (std::ranges::any_of(values,
                          [](const auto& entry) { return entry.first != std::floor(entry.first); }))
    return kinds > 10;
  const double first = values.begin()->first;
  const Index rarest =
      std::ranges::min_element(values, {}, &std::pair<const double, Index>::second)->second;
  const bool are_numbered =
      (first == 0 || first == 1) && values.rbegin()->first - first < static_cast<double>(kinds + 2);
  return kinds > 20 &&
         !(are_numbered && rarest >= std::max<Index>(3, std::ssize(labels) / kinds / 10));
}

void Classes::sort_into(Dataset& data) const {
  // 1,000 may be a thousand, unless 0,000 shows how the column is written.
  const auto is_quantity = [&](const auto& entry) {
    return as_quantity(entry.first) && (!entry.first.ends_with(",000") || seen_.contains("0,000"));
  };
  const bool merges =
      !choice_.for_prediction && !quoted_as_text_ && std::ranges::all_of(seen_, is_quantity);
  std::map<std::tuple<bool, double, std::string>, std::vector<std::string>> spellings;
  for (const auto& [name, arrival] : seen_) {
    const std::optional<double> value = value_of(name);
    spellings[{!value, value.value_or(0), merges ? as_quantity(name).value_or(name) : name}]
        .push_back(name);
  }
  std::vector<std::int32_t> places(seen_.size());
  for (const auto& [key, names] : spellings) {
    for (const std::string& name : names)
      places[seen_.at(name)] = static_cast<std::int32_t>(data.schema.classes.size());
    const std::string& shortest = *std::ranges::min_element(names, {}, &std::string::size);
    data.schema.classes.push_back(merges && is_numpy_number(shortest) ? std::get<2>(key)
                                                                      : shortest);
  }
  for (std::int32_t& label : data.labels) label = label < 0 ? label : places[label];
  if (seen_.empty()) data.labels.clear();
  data.schema.classes_as_typed = true;
}

std::vector<std::int32_t> find_classes(const Schema& schema,
                                       const std::vector<std::string>& labels) {
  const auto number_of = [&](const std::string& label) -> std::optional<std::string> {
    if (schema.classes_as_typed) return as_quantity(label);
    const std::optional<double> value = value_of(label);
    return value ? std::optional(fmt::format("{}", *value)) : std::nullopt;
  };
  std::map<std::string, std::int32_t> by_name;
  std::map<std::optional<std::string>, std::int32_t> by_number;
  for (std::int32_t place = 0; const std::string& name : schema.classes) {
    by_name.emplace(name, place);
    by_number.emplace(number_of(name), place++);
  }
  // Among codes, another spelling is another label.
  if (schema.classes_as_typed &&
      (by_number.size() < by_name.size() || by_number.contains(std::nullopt)))
    by_number.clear();
  by_number.erase(std::nullopt);
  std::vector<std::int32_t> places;
  places.reserve(labels.size());
  for (const std::string& label : labels) {
    const auto named = by_name.find(label);
    const auto numbered = by_number.find(number_of(label));
    places.push_back(named != by_name.end()        ? named->second
                     : numbered != by_number.end() ? numbered->second
                                                   : -1);
  }
  return places;
}

}  // namespace starling
