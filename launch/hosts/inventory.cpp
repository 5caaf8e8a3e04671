#include "launch/hosts/inventory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include <starling/text.hpp>

namespace starling::launch {
namespace {

namespace fs = std::filesystem;

constexpr int deepest_group = 32;

void overlay(Variables& variables, const Variables& newer) {
  for (const auto& [name, value] : newer) variables[name] = value;
}

/// The variables that Ansible finds for `name` in a folder beside the inventory.
Variables variables_beside(const fs::path& folder, const std::string& name) {
  std::set<fs::path> files;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder / name, absent)) files.insert(entry);
  for (const char* ending : {"", ".yml", ".yaml", ".json"}) files.insert(folder / (name + ending));
  Variables variables;
  for (const fs::path& file : files) {
    const bool is_hidden = file.filename().string().starts_with('.');
    if (!is_hidden && fs::is_regular_file(file, absent)) read_yaml_variables(file, variables);
  }
  return variables;
}

/// Each group's distance from `all`, by its longest line of parents.
std::map<std::string, int> depths_of(const Inventory& inventory) {
  std::map<std::string, int> depths;
  for (bool changed = true; std::exchange(changed, false);) {
    for (const auto& [name, group] : inventory.groups) {
      int depth = name == "all" ? 0 : 1;
      for (const std::string& parent : group.parents) depth = std::max(depth, depths[parent] + 1);
      if (depth > deepest_group) {
        throw InputError(fmt::format("the group {} is among its own children, or over {} deep",
                                     name, deepest_group));
      }
      changed |= std::exchange(depths[name], depth) != depth;
    }
  }
  return depths;
}

std::vector<std::string> with_ancestors(const Inventory& inventory, std::set<std::string> groups) {
  groups.insert("all");
  std::vector<std::string> found(groups.begin(), groups.end());
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (const std::string& parent : inventory.groups.at(found[next]).parents) {
      if (groups.insert(parent).second) found.push_back(parent);
    }
  }
  return found;
}

void apply(HostEntry& host, const std::string& name, const std::string& value) {
  if (value.find("{{") != value.npos) {
    throw InputError(name + " is a template, which only Ansible can fill in; write its value");
  }
  if (name == "ansible_host") {
    host.address = checked_name(value, "host name");
  } else if (name == "ansible_user") {
    host.user = checked_name(value, "user name");
  } else if (name == "ansible_port") {
    host.port = checked_port(value);
  } else if (name == "ansible_connection") {
    host.is_local = lower_case(value).ends_with("local");
  } else if (name == "ansible_private_key_file") {
    host.ssh_options.insert(host.ssh_options.end(), {"-i", value});
  } else if (name == "slots") {
    host.slots = checked_slots(value);
  } else {
    std::ranges::copy(words_of(value, false), std::back_inserter(host.ssh_options));
  }
}

}  // namespace

void set_variable(Variables& variables, const std::string& name, const std::string& value) {
  static const std::set<std::string> wanted{"ansible_host",
                                            "ansible_user",
                                            "ansible_port",
                                            "ansible_connection",
                                            "ansible_private_key_file",
                                            "ansible_common_args",
                                            "ansible_extra_args",
                                            "slots"};
  std::string key = lower_case(name);
  if (key.starts_with("ansible_ssh_")) key.erase(key.find("ssh_"), 4);
  if (wanted.contains(key)) variables[key] = value;
}

void Inventory::add_hosts(std::string pattern, const std::string& group, Variables variables) {
  const std::string port = take_number(pattern);
  if (!port.empty()) variables.insert({"ansible_port", port});
  if (const std::size_t at = pattern.rfind('@'); at != pattern.npos) {
    variables.insert({"ansible_user", pattern.substr(0, at)});
    pattern.erase(0, at + 1);
  }
  groups.try_emplace(group);
  for (const std::string& name : expand_ranges(pattern)) {
    if (!members.contains(checked_name(name, "host name"))) order.push_back(name);
    overlay(members[name].variables, variables);
    members[name].groups.insert(group);
    check_host_count(std::max(order.size(), ++mentions / 64));
  }
}

std::vector<HostEntry> hosts_of(Inventory inventory, const std::string& path) {
  const fs::path folder = fs::path(path).parent_path();
  std::map<std::string, int> depths;
  reading(path, [&] { depths = depths_of(inventory); });
  std::map<std::string, Variables> beside;
  for (const auto& [name, group] : inventory.groups) {
    beside[name] = variables_beside(folder / "group_vars", name);
  }
  std::vector<HostEntry> hosts;
  for (const std::string& name : inventory.order) {
    const Inventory::Member& member = inventory.members[name];
    HostEntry host{
        .name = name, .address = name, .groups = with_ancestors(inventory, member.groups)};
    std::ranges::sort(host.groups, {},
                      [&](const std::string& group) { return std::pair(depths[group], group); });
    Variables variables;
    for (const std::string& group : host.groups)
      overlay(variables, inventory.groups[group].variables);
    for (const std::string& group : host.groups) overlay(variables, beside[group]);
    overlay(variables, member.variables);
    overlay(variables, variables_beside(folder / "host_vars", name));
    reading(fmt::format("{}, host {}", path, name), [&] {
      for (const auto& [variable, value] : variables) apply(host, variable, value);
    });
    hosts.push_back(std::move(host));
  }
  return hosts;
}

}  // namespace starling::launch
