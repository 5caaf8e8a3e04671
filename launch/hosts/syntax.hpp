#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <starling/error.hpp>

namespace starling::launch {

constexpr std::size_t most_hosts = 4096;
constexpr int most_slots = 1024;

/// A line that is neither empty nor a comment, without the space around it.
struct Line {
  int number = 0;
  std::string text;
};

/// The whole of a host file or inventory, with plain line ends and no byte-order mark.
std::string text_of(const std::string& path);
std::vector<Line> lines_of(const std::string& text);

/// Splits at spaces as a shell does: quotes group, and an unquoted `#` starts a comment. The spaces
/// around an `=` are dropped if `joins_settings`.
std::vector<std::string> words_of(std::string_view text, bool joins_settings);

/// The names that a pattern with ranges, such as `node[01:12]` or `rack[a:c]-[1:7:2]`, stands for.
std::vector<std::string> expand_ranges(const std::string& pattern);

/// Removes `:NUMBER` from the end of a host, and the brackets from an IPv6 address. Returns the
/// number's text, which is empty if there is none.
std::string take_number(std::string& host);

/// Each returns the value, or throws an InputError that says what is wrong with it.
std::string checked_name(const std::string& name, std::string_view what);
int checked_port(const std::string& text);
int checked_slots(const std::string& text);
void check_host_count(std::size_t count);

/// Calls `read`, and puts `place` before the message of any InputError from it.
template <class Read>
void reading(const std::string& place, Read read) {
  try {
    read();
  } catch (const InputError& error) {
    throw InputError(place + ": " + error.what());
  }
}

}  // namespace starling::launch
