// Tells the formats apart, and reads the host files of Open MPI and MPICH.

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>

#include <starling/text.hpp>

#include "launch/hosts.hpp"
#include "launch/hosts/inventory.hpp"
#include "launch/hosts/syntax.hpp"

namespace starling::launch {
namespace {

bool is_yaml(const std::vector<Line>& lines) {
  const std::string& first = lines.front().text;
  if (first.starts_with("---") || first.starts_with('{') || first.starts_with("%YAML")) return true;
  // "node1: 4" is an MPICH line with a stray space.
  const std::size_t colon = (first + ' ').find(": ");
  if (colon == first.npos || first.find_first_of(" #=[") < colon) return false;
  const std::size_t next = first.find_first_not_of(' ', colon + 1);
  return next == first.npos || std::isdigit(static_cast<unsigned char>(first[next])) == 0;
}

bool is_ini(const Line& line) {
  const std::string text = lower_case(line.text.substr(0, line.text.find('#')));
  return is_ini_section(text) || text.find("ansible_") != text.npos;
}

/// Applies the words after a host's name.
void apply_settings(HostEntry& host, const std::vector<std::string>& words, bool has_slots) {
  for (const std::string& word : words) {
    const std::size_t equals = word.find('=');
    if (equals == word.npos) {
      throw InputError(fmt::format(
          "'{}' is not a setting such as slots=4; write one host a line, and # before a comment",
          word));
    }
    std::string key = lower_case(word.substr(0, equals));
    std::ranges::replace(key, '-', '_');
    const std::string value = word.substr(equals + 1);
    if (key == "slots" || key == "cpu" || key == "count") {
      host.slots = checked_slots(value);
      has_slots = true;
    } else if (key == "max_slots" || key == "slots_max") {
      const int most = checked_slots(value);
      host.slots = has_slots ? std::min(host.slots, most) : most;
    } else if (key == "user" || key == "username" || key == "user_name") {
      host.user = checked_name(value, "user name");
    } else if (key == "port") {
      host.port = checked_port(value);
    } else if (key != "ifhn" && key != "binding") {  // launch chooses both itself
      throw InputError(fmt::format("'{}' is not one of slots, max_slots, user and port", key));
    }
  }
}

std::vector<HostEntry> hosts_on(std::string line) {
  line.erase(std::min(line.find("//"), line.size()));
  // "node1 : 4" and "node1, node2" are one word each.
  for (const std::string_view loose : {" :", ": ", " ,", ", "}) {
    for (std::size_t at = 0; (at = line.find(loose, at)) != line.npos;) {
      line.erase(at + loose.find(' '), 1);
    }
  }
  const std::vector<std::string> words = words_of(line, true);
  std::vector<HostEntry> hosts;
  for (std::size_t begin = 0; !words.empty() && begin < words[0].size();) {
    const std::size_t end = std::min(words[0].find(',', begin), words[0].size());
    std::string pattern = words[0].substr(begin, end - begin);
    begin = end + 1;
    HostEntry host;
    if (const std::size_t at = pattern.rfind('@'); at != pattern.npos) {
      host.user = checked_name(pattern.substr(0, at), "user name");
      pattern.erase(0, at + 1);
    }
    const std::string slots = take_number(pattern);
    if (slots.size() > 3) {
      throw InputError(
          fmt::format("a number after a colon counts ranks; write port={0} or slots={0}", slots));
    }
    if (!slots.empty()) host.slots = checked_slots(slots);
    for (const std::string& name : expand_ranges(pattern)) {
      host.name = host.address = checked_name(name, "host name");
      apply_settings(hosts.emplace_back(host), {words.begin() + 1, words.end()}, !slots.empty());
    }
    check_host_count(hosts.size());
  }
  return hosts;
}

std::vector<HostEntry> read_host_file(const std::string& path, const std::vector<Line>& lines) {
  std::vector<HostEntry> hosts;
  std::map<std::pair<std::string, int>, std::size_t> places;
  for (const Line& line : lines) {
    reading(fmt::format("{}, line {}", path, line.number), [&] {
      for (const HostEntry& host : hosts_on(line.text)) {
        const auto [place, is_new] =
            places.insert({{lower_case(host.name), host.port}, hosts.size()});
        if (is_new) {
          hosts.push_back(host);
        } else {  // both MPI libraries give a host one more rank for each time it is listed
          int& slots = hosts[place->second].slots;
          slots = checked_slots(std::to_string(slots + host.slots));
        }
      }
      check_host_count(hosts.size());
    });
  }
  return hosts;
}

}  // namespace

std::vector<HostEntry> read_hosts(const std::string& path) {
  const std::string text = text_of(path);
  const std::vector<Line> lines = lines_of(text);
  std::vector<HostEntry> hosts;
  if (!lines.empty() && is_yaml(lines)) {
    hosts = hosts_of(read_yaml_inventory(path, text), path);
  } else if (std::ranges::any_of(lines, is_ini)) {
    hosts = hosts_of(read_ini_inventory(path, lines), path);
  } else {
    hosts = read_host_file(path, lines);
  }
  if (hosts.empty()) throw InputError(path + " lists no hosts; write one name a line");
  return hosts;
}

}  // namespace starling::launch
