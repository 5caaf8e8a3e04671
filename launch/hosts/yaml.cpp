#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <functional>

#include <starling/text.hpp>

#include "launch/hosts/inventory.hpp"

namespace starling::launch {
namespace {

/// Walks a document. Aliases can make a short one endless, so it counts its steps.
class Walk {
 public:
  explicit Walk(std::string path) : path_(std::move(path)) {}

  YAML::Node parse(const std::string& text) const {
    try {
      return YAML::Load(text);
    } catch (const YAML::Exception& error) {
      throw InputError(fmt::format("{}, line {}: this is not valid YAML ({})", path_,
                                   error.mark.line + 1, error.msg));
    }
  }

  void variables(const YAML::Node& node, Variables& into, int depth) {
    entries(node, "variables, as NAME: VALUE", depth,
            [&](const YAML::Node& key, const auto& value) {
              if (value.IsScalar()) set_variable(into, key.Scalar(), value.Scalar());
            });
  }

  void groups(const YAML::Node& node, const std::string& parent, Inventory& inventory, int depth) {
    entries(node, "groups, as NAME:", depth, [&](const YAML::Node& key, const YAML::Node& value) {
      inventory.groups.try_emplace(key.Scalar());
      if (!parent.empty()) inventory.groups[key.Scalar()].parents.insert(parent);
      group(value, key.Scalar(), inventory, depth + 1);
    });
  }

 private:
  using Visit = std::function<void(const YAML::Node& key, const YAML::Node& value)>;

  void group(const YAML::Node& node, const std::string& name, Inventory& inventory, int depth) {
    entries(node, "hosts:, children: or vars:", depth,
            [&](const YAML::Node& key, const auto& value) {
              const std::string part = lower_case(key.Scalar());
              if (part == "hosts") return hosts(value, name, inventory, depth);
              if (part == "children") return groups(value, name, inventory, depth);
              if (part == "vars") return variables(value, inventory.groups[name].variables, depth);
              throw InputError(
                  fmt::format("{}: '{}' is not hosts, children or vars; check its indentation",
                              place(key), key.Scalar()));
            });
  }

  void hosts(const YAML::Node& node, const std::string& group, Inventory& inventory, int depth) {
    const auto add = [&](const YAML::Node& key, const YAML::Node& value) {
      Variables own;
      variables(value, own, depth);
      reading(place(key), [&] { inventory.add_hosts(key.Scalar(), group, own); });
    };
    count_step(depth);
    if (node.IsScalar()) return add(node, {});
    if (!node.IsSequence()) return entries(node, "hosts, as NAME:", depth, add);
    for (const YAML::Node& item : node) hosts(item, group, inventory, depth + 1);
  }

  /// Visits a mapping, after any that it merges with `<<`. An empty node has no entries.
  void entries(const YAML::Node& node, const char* expected, int depth, const Visit& visit) {
    count_step(depth);
    if (node.IsNull()) return;
    if (!node.IsMap()) throw InputError(fmt::format("{}: expected {}", place(node), expected));
    if (const YAML::Node merged = node["<<"]; merged && merged.IsSequence()) {
      for (std::size_t left = merged.size(); left > 0; --left) {
        entries(merged[left - 1], expected, depth + 1, visit);
      }
    } else if (merged) {
      entries(merged, expected, depth + 1, visit);
    }
    for (const auto& entry : node) {
      count_step(depth);
      if (entry.first.Scalar() != "<<") visit(entry.first, entry.second);
    }
  }

  void count_step(int depth) {
    if (depth > 40 || ++steps_ > 1'000'000) {
      throw InputError(path_ + " is nested too deeply, or an alias in it repeats without end");
    }
  }

  std::string place(const YAML::Node& node) const {
    return fmt::format("{}, line {}", path_, node.Mark().line + 1);
  }

  std::string path_;
  int steps_ = 0;
};

}  // namespace

Inventory read_yaml_inventory(const std::string& path, const std::string& text) {
  Inventory inventory;
  Walk walk(path);
  walk.groups(walk.parse(text), "", inventory, 0);
  return inventory;
}

void read_yaml_variables(const std::string& path, Variables& variables) {
  const std::string text = text_of(path);
  if (text.starts_with("$ANSIBLE_VAULT")) return;
  Walk walk(path);
  walk.variables(walk.parse(text), variables, 0);
}

}  // namespace starling::launch
