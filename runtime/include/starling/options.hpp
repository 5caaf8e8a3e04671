#pragma once

#include <concepts>
#include <deque>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <starling/view.hpp>

namespace starling {

/// Read a whole text as a number, or throw an InputError that says why not. `1e6` is an integer.
Index parse_integer(std::string_view text);
double parse_real(std::string_view text);
/// Reads a list such as `256,128` or `3x7x2`.
std::vector<Index> parse_integers(std::string_view text, char separator);
/// Reads as many sides as the `form`, such as `MxKxN`, has. Each is from 1 to `longest`.
std::vector<Index> parse_sides(const std::string& text, std::string_view form, Index longest);

/// One option or argument of a command.
struct Option {
  enum class Kind { value, repeated, flag, argument, optional_argument, remaining_arguments };

  Kind kind = Kind::value;
  std::string name;
  std::string value_name;
  std::string help;
  std::string default_text;
  std::vector<std::string> choices;
  double lowest = -std::numeric_limits<double>::infinity();
  double highest = std::numeric_limits<double>::infinity();
  std::function<void(const Option&, const std::string&)> store;

  Option& one_of(std::vector<std::string> words);
  Option& within(double low, double high);
  Option& at_least(double low) { return within(low, highest); }

  /// Checks and stores what the user typed. The InputError names the option.
  void set(const std::string& text) const;
  bool is_argument() const { return kind >= Kind::argument; }
  /// `--name` for an option, and NAME for an argument.
  std::string label() const;
};

/// What a command takes. Each entry is bound to a variable, which must live as long as the app.
class Options {
 public:
  using Parser = std::function<void(const std::string&)>;

  /// `--name VALUE`, for a number, a string, or a std::optional of one. What `target` holds now is
  /// the default, and help shows it.
  template <class T>
  Option& add(std::string name, T& target, std::string value_name, std::string help) {
    Option& option =
        append(Option::Kind::value, std::move(name), std::move(value_name), std::move(help));
    if constexpr (std::is_arithmetic_v<T>)
      option.default_text = number_text(static_cast<double>(target));
    if constexpr (std::same_as<T, std::string>) option.default_text = target;
    option.store = [&target](const Option& self, const std::string& text) {
      assign(target, self, text);
    };
    return option;
  }

  /// An entry of another set, still bound to its variable.
  Option& add(Option option) { return options_.emplace_back(std::move(option)); }
  /// `--name VALUE` in a syntax of the app's own. `parse` throws an InputError with the cause.
  Option& add_parsed(std::string name, Parser parse, std::string value_name, std::string help);
  /// The same, for an option that may be given several times.
  Option& add_repeated(std::string name, Parser parse, std::string value_name, std::string help);
  Option& add_flag(std::string name, bool& target, std::string help);
  /// Arguments are taken in the order they are added. Name them in capitals.
  Option& add_argument(std::string name, std::string& target, std::string help);
  Option& add_optional_argument(std::string name, std::string& target, std::string help);
  /// All the arguments that are left, at least one. After `--` they may look like options.
  Option& add_remaining_arguments(std::string name, std::vector<std::string>& target,
                                  std::string help);

  const std::deque<Option>& all() const { return options_; }

 private:
  Option& append(Option::Kind kind, std::string name, std::string value_name, std::string help);
  static std::string number_text(double value);
  static void require_within(double value, double low, double high);

  template <class T>
  static void assign(T& target, const Option& option, const std::string& text) {
    if constexpr (std::integral<T>) {
      using Limits = std::numeric_limits<T>;
      const Index value = parse_integer(text);
      require_within(static_cast<double>(value), option.lowest, option.highest);
      require_within(static_cast<double>(value), static_cast<double>(Limits::min()),
                     static_cast<double>(Limits::max()));
      target = static_cast<T>(value);
    } else if constexpr (std::floating_point<T>) {
      const double value = parse_real(text);
      require_within(value, option.lowest, option.highest);
      if constexpr (std::same_as<T, float>) {
        require_within(value, std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max());
      }
      target = static_cast<T>(value);
    } else if constexpr (std::same_as<T, std::string>) {
      target = text;
    } else {
      assign(target.emplace(), option, text);
    }
  }

  std::deque<Option> options_;
};

}  // namespace starling
