#include <fmt/core.h>

#include <algorithm>

#include <starling/text.hpp>

#include "launch/hosts/inventory.hpp"

namespace starling::launch {
namespace {

struct Section {
  std::string group = "ungrouped";
  std::string kind = "hosts";
};

Section section_of(const std::string& line) {
  std::string title = line.substr(1, line.find(']') - 1);
  std::erase_if(title, [](char letter) { return letter == ' ' || letter == '\t'; });
  const std::size_t colon = title.find(':');
  Section section{title.substr(0, colon)};
  if (colon != title.npos) section.kind = lower_case(title.substr(colon + 1));
  if (section.kind != "hosts" && section.kind != "vars" && section.kind != "children") {
    throw InputError(fmt::format("[{}] should end in :vars or :children, or have no colon", title));
  }
  if (lower_case(section.group) == "all") section.group = "all";
  return section;
}

void read_hosts_line(Inventory& inventory, const std::string& group, const std::string& line) {
  const std::vector<std::string> words = words_of(line.substr(0, line.find(" ;")), true);
  if (words[0].find('=') != std::string::npos) {
    throw InputError(fmt::format("a variable of the group belongs under [{}:vars]", group));
  }
  Variables variables;
  for (auto word = words.begin() + 1; word != words.end(); ++word) {
    const std::size_t equals = word->find('=');
    if (equals == word->npos) {
      throw InputError(fmt::format(
          "'{}' is not NAME=VALUE; write one host a line, and # before a comment", *word));
    }
    set_variable(variables, word->substr(0, equals), word->substr(equals + 1));
  }
  inventory.add_hosts(words[0], group, variables);
}

// Here the value is the rest of the line, spaces included.
void read_variable_line(Variables& variables, const std::string& line) {
  const std::size_t equals = line.find('=');
  if (equals == line.npos || equals == 0) {
    throw InputError(fmt::format("'{}' is not NAME=VALUE", line));
  }
  std::string value(trimmed(std::string_view(line).substr(equals + 1), " \t"));
  if (value.starts_with('"') || value.starts_with('\'')) {
    value = value.substr(1, value.rfind(value[0]) - 1);
  } else {
    value.erase(std::min({value.find(" #"), value.find("\t#"), value.size()}));
    value.erase(value.find_last_not_of(" \t") + 1);
  }
  set_variable(variables, line.substr(0, line.find_first_of(" \t=")), value);
}

}  // namespace

bool is_ini_section(const std::string& line) {
  const std::size_t close = line.find(']');
  if (!line.starts_with('[') || close == line.npos || line.find("::") < close) return false;
  const std::size_t next = line.find_first_not_of(" \t", close + 1);
  return next == line.npos || line[next] == '#' || line[next] == ';';
}

Inventory read_ini_inventory(const std::string& path, const std::vector<Line>& lines) {
  Inventory inventory;
  Section section;
  std::set<std::string> defined{"all", "ungrouped"};
  std::map<std::string, int> first_mention;
  for (const Line& line : lines) {
    reading(fmt::format("{}, line {}", path, line.number), [&] {
      if (is_ini_section(line.text)) {
        section = section_of(line.text);
        inventory.groups.try_emplace(section.group);
        first_mention.insert({section.group, line.number});
        if (section.kind != "vars") defined.insert(section.group);
      } else if (section.kind == "hosts") {
        read_hosts_line(inventory, section.group, line.text);
      } else if (section.kind == "vars") {
        read_variable_line(inventory.groups[section.group].variables, line.text);
      } else {
        const std::string child = line.text.substr(0, line.text.find_first_of(" \t#;"));
        inventory.groups[child].parents.insert(section.group);
        first_mention.insert({child, line.number});
      }
    });
  }
  for (const auto& [group, number] : first_mention) {
    if (defined.contains(group)) continue;
    throw InputError(fmt::format("{}, line {}: there is no section [{}]", path, number, group));
  }
  return inventory;
}

}  // namespace starling::launch
