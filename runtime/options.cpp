#include <starling/options.hpp>

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include <starling/text.hpp>

namespace starling {
namespace {

std::string_view bare_number(std::string_view text) {
  text = trimmed(text, " ");
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return text;
}

}  // namespace

double parse_real(std::string_view text) {
  const std::string_view number = bare_number(text);
  double value = 0;
  const auto [end, error] = fast_float::from_chars(number.begin(), number.end(), value);
  if (error != std::errc() || end != number.end() || !std::isfinite(value)) {
    throw InputError(fmt::format("'{}' is not a number{}", text,
                                 text.find(',') == text.npos ? "" : "; write it like 1234.5"));
  }
  return value;
}

Index parse_integer(std::string_view text) {
  const std::string_view number = bare_number(text);
  Index value = 0;
  const auto [end, error] = std::from_chars(number.begin(), number.end(), value);
  if (error == std::errc() && end == number.end()) return value;
  const double real = parse_real(text);
  if (std::abs(real) > 0x1p53) throw InputError(fmt::format("'{}' is too large", text));
  // 1.000 is a thousand to some and one to others, so a point needs an exponent.
  if (real != std::floor(real) || number.find_first_of("eE") == number.npos) {
    throw InputError(fmt::format("'{}' is not a whole number", text));
  }
  return static_cast<Index>(real);
}

std::vector<Index> parse_integers(std::string_view text, char separator) {
  const std::string list = lower_case(std::string(text));
  std::vector<Index> values;
  for (const auto part : split(list, {&separator, 1})) values.push_back(parse_integer(part));
  return values;
}

std::vector<Index> parse_sides(const std::string& text, std::string_view form, Index longest) {
  if (std::ranges::count(lower_case(text), 'x') == std::ranges::count(form, 'x')) {
    std::vector<Index> sides = parse_integers(text, 'x');
    if (std::ranges::min(sides) >= 1 && std::ranges::max(sides) <= longest) return sides;
  }
  throw InputError(fmt::format("'{}' is not {}, with each from 1 to {}", text, form, longest));
}

Option& Option::one_of(std::vector<std::string> words) {
  choices = std::move(words);
  return *this;
}

Option& Option::within(double low, double high) {
  lowest = low;
  highest = high;
  return *this;
}

std::string Option::label() const {
  return is_argument() ? name : "--" + name;
}

void Option::set(const std::string& text) const {
  try {
    if (text.empty() && kind != Kind::flag && kind != Kind::remaining_arguments) {
      throw InputError("the value is empty");
    }
    const std::string value = choices.empty() ? text : lower_case(text);
    if (!choices.empty() && std::ranges::find(choices, value) == choices.end()) {
      throw InputError(fmt::format("'{}' is not one of {}", text, joined(choices, ", ")));
    }
    store(*this, value);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", label(), error.what()));
  }
}

Option& Options::append(Option::Kind kind, std::string name, std::string value_name,
                        std::string help) {
  return options_.emplace_back(
      Option{kind, std::move(name), std::move(value_name), std::move(help)});
}

Option& Options::add_parsed(std::string name, Parser parse, std::string value_name,
                            std::string help) {
  Option& option =
      append(Option::Kind::value, std::move(name), std::move(value_name), std::move(help));
  option.store = [parse = std::move(parse)](const Option&, const std::string& text) {
    parse(text);
  };
  return option;
}

Option& Options::add_repeated(std::string name, Parser parse, std::string value_name,
                              std::string help) {
  Option& option =
      add_parsed(std::move(name), std::move(parse), std::move(value_name), std::move(help));
  option.kind = Option::Kind::repeated;
  return option;
}

Option& Options::add_flag(std::string name, bool& target, std::string help) {
  Option& option = append(Option::Kind::flag, std::move(name), "", std::move(help));
  option.store = [&target](const Option&, const std::string&) { target = true; };
  return option;
}

Option& Options::add_argument(std::string name, std::string& target, std::string help) {
  Option& option = add(std::move(name), target, "", std::move(help));
  option.kind = Option::Kind::argument;
  return option;
}

Option& Options::add_optional_argument(std::string name, std::string& target, std::string help) {
  Option& option = add_argument(std::move(name), target, std::move(help));
  option.kind = Option::Kind::optional_argument;
  return option;
}

Option& Options::add_remaining_arguments(std::string name, std::vector<std::string>& target,
                                         std::string help) {
  Option& option = append(Option::Kind::remaining_arguments, std::move(name), "", std::move(help));
  option.store = [&target](const Option&, const std::string& text) { target.push_back(text); };
  return option;
}

std::string Options::number_text(double value) {
  return fmt::format("{:.15g}", value);
}

void Options::require_within(double value, double low, double high) {
  if (value < low)
    throw InputError(fmt::format("must be at least {:.15g}, not {:.15g}", low, value));
  if (value > high)
    throw InputError(fmt::format("must be at most {:.15g}, not {:.15g}", high, value));
}

}  // namespace starling
