#include "launch/hosts/syntax.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include <starling/input_file.hpp>
#include <starling/options.hpp>
#include <starling/text.hpp>

namespace starling::launch {
namespace {

constexpr std::size_t largest_file = 1 << 20;
constexpr std::size_t longest_name = 253;

bool is_letter(std::string_view text) {
  return text.size() == 1 && std::isalpha(static_cast<unsigned char>(text[0])) != 0;
}

/// The values of `FIRST:LAST` or `FIRST:LAST:STEP`. Slurm's `FIRST-LAST` means the same.
std::vector<std::string> values_of(std::string range) {
  const std::string typed = range;
  std::ranges::replace(range, '-', ':');
  std::vector<std::string> parts;
  std::istringstream stream(range);
  for (std::string part; std::getline(stream, part, ':');) parts.push_back(part);
  if (parts.size() == 2) parts.emplace_back("1");
  if (!parts.empty() && parts[0].empty()) parts[0].push_back('0');
  const bool complete = parts.size() == 3 && is_digits(parts[2]);
  const bool letters = complete && is_letter(parts[0]) && is_letter(parts[1]);
  if (!letters && !(complete && is_digits(parts[0]) && is_digits(parts[1]))) {
    throw InputError(fmt::format("[{}] is not a range such as [1:4] or [a:d]", typed));
  }
  const Index first = letters ? parts[0][0] : parse_integer(parts[0]);
  const Index last = letters ? parts[1][0] : parse_integer(parts[1]);
  const Index step = parse_integer(parts[2]);
  if (last < first || step < 1) throw InputError(fmt::format("the range [{}] is empty", typed));
  std::vector<std::string> values;
  for (Index place = 0; place <= (last - first) / step; ++place) {
    const Index value = first + place * step;
    values.push_back(letters ? std::string(1, static_cast<char>(value))
                             : fmt::format("{:0{}}", value, parts[0].size()));
    check_host_count(values.size());
  }
  return values;
}

int within(const std::string& text, int most, std::string_view what) {
  if (!is_digits(text) || text.size() > 9 || std::stoi(text) < 1 || std::stoi(text) > most) {
    throw InputError(fmt::format("{} must be from 1 to {}, not '{}'", what, most, text));
  }
  return std::stoi(text);
}

}  // namespace

std::string text_of(const std::string& path) {
  std::error_code absent;
  if (std::filesystem::is_directory(path, absent)) {
    throw InputError(fmt::format("cannot read {}: it is a folder; name the file in it", path));
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    refuse_to_read(path, std::generic_category().message(errno));
  }
  std::string text;
  for (char letter = 0; text.size() <= largest_file && file.get(letter);) {
    if (letter == '\r' && file.peek() == '\n') continue;
    text += letter == '\r' ? '\n' : letter;
  }
  if (text.size() > largest_file)
    throw InputError(path + " is over 1 MB, too long a list of hosts");
  if (text.find('\0') != text.npos) {
    throw InputError(path + " is not plain text; if it is UTF-16, save it as UTF-8");
  }
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

std::vector<Line> lines_of(const std::string& text) {
  std::vector<Line> lines;
  int number = 0;
  for (const std::string_view whole : split(text, "\n")) {
    ++number;
    const std::string line(trimmed(whole, " \t"));
    if (line.empty() || line[0] == '#' || line[0] == ';' || line.starts_with("//")) continue;
    lines.push_back({number, line});
  }
  return lines;
}

std::vector<std::string> words_of(std::string_view text, bool joins_settings) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (const char letter : text) {
    if (quote != 0) {
      letter == quote ? void(quote = 0) : words.back().push_back(letter);
    } else if (letter == '#') {
      break;
    } else if (letter == ' ' || letter == '\t') {
      in_word = false;
    } else {
      const bool joins =
          joins_settings && !words.empty() && (letter == '=' || words.back().ends_with('='));
      if (!std::exchange(in_word, true) && !joins) words.emplace_back();
      letter == '"' || letter == '\'' ? void(quote = letter) : words.back().push_back(letter);
    }
  }
  if (quote != 0) throw InputError(fmt::format("a {} is not closed", quote));
  return words;
}

std::vector<std::string> expand_ranges(const std::string& pattern) {
  if (pattern.size() > longest_name) throw InputError("the host's name is too long");
  const std::size_t open = pattern.find('[');
  const std::size_t close = pattern.find(']', open);
  if (close == pattern.npos) return {pattern};
  const std::vector<std::string> tails = expand_ranges(pattern.substr(close + 1));
  std::vector<std::string> names;
  for (const std::string& value : values_of(pattern.substr(open + 1, close - open - 1))) {
    for (const std::string& tail : tails) {
      names.push_back(pattern.substr(0, open).append(value).append(tail));
    }
    check_host_count(names.size());
  }
  return names;
}

std::string take_number(std::string& host) {
  const std::size_t close = host.rfind(']');
  const std::size_t colon = host.find(':', close == host.npos ? 0 : close);
  std::string number;
  if (colon != host.npos && colon == host.rfind(':')) {
    number = host.substr(colon + 1);
    if (number.empty()) throw InputError(fmt::format("'{}' lacks a number after the colon", host));
    host.erase(colon);
  }
  if (host.starts_with('[') && host.ends_with(']') && host.find("::") != host.npos) {
    host = host.substr(1, host.size() - 2);
  }
  return number;
}

std::string checked_name(const std::string& name, std::string_view what) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("._-:%@").find(letter) != std::string::npos;
  };
  if (name.empty() || name[0] == '-' || !std::ranges::all_of(name, is_plain)) {
    throw InputError(fmt::format(
        "'{}' is not a {}, which has letters, digits, dots and inner hyphens", name, what));
  }
  return name;
}

int checked_port(const std::string& text) {
  return within(text, 65535, "the port");
}

int checked_slots(const std::string& text) {
  return within(text, most_slots, "the number of slots");
}

void check_host_count(std::size_t count) {
  if (count > most_hosts) throw InputError(fmt::format("there are over {} hosts", most_hosts));
}

}  // namespace starling::launch
