#pragma once

#include <map>
#include <set>

#include "launch/hosts.hpp"
#include "launch/hosts/syntax.hpp"

namespace starling::launch {

using Variables = std::map<std::string, std::string>;

/// An Ansible inventory as it is written, before the hosts inherit their groups' variables.
struct Inventory {
  struct Group {
    Variables variables;
    std::set<std::string> parents;
  };
  struct Member {
    Variables variables;
    std::set<std::string> groups;
  };

  /// Adds the hosts of a pattern such as `node[1:4]:2222`, or says more about them.
  void add_hosts(std::string pattern, const std::string& group, Variables variables);

  std::map<std::string, Group> groups{{"all", {}}, {"ungrouped", {}}};
  std::map<std::string, Member> members;
  std::vector<std::string> order;
  std::size_t mentions = 0;
};

/// Keeps a variable if it bears on how a host is reached, under the newest of its names.
void set_variable(Variables& variables, const std::string& name, const std::string& value);

bool is_ini_section(const std::string& line);
Inventory read_ini_inventory(const std::string& path, const std::vector<Line>& lines);
Inventory read_yaml_inventory(const std::string& path, const std::string& text);
/// Adds the variables in a file of `group_vars/` or `host_vars/`.
void read_yaml_variables(const std::string& path, Variables& variables);

/// The hosts, with Ansible's precedence: a host's variables, its groups', then their parents'.
std::vector<HostEntry> hosts_of(Inventory inventory, const std::string& path);

}  // namespace starling::launch
