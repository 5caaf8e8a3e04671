#include "core/container.hpp"

#include <fstream>
#include <optional>

namespace starling {
namespace {

/// Nothing for "max" and -1, which are how the two versions say that there is no limit.
std::optional<Index> limit_in(std::istream&& file) {
  Index value = 0;
  return file >> value && value > 0 ? std::optional(value) : std::nullopt;
}

void apply_quota(ContainerLimits& limits, Index quota, Index period) {
  if (quota <= 0 || period <= 0) return;
  limits.cores = static_cast<int>(std::min<Index>(limits.cores, divide_up(quota, period)));
}

void apply_group(ContainerLimits& limits, const std::string& folder) {
  const auto read = [&](const char* name) { return limit_in(std::ifstream(folder + name)); };
  for (const char* name : {"/memory.max", "/memory.limit_in_bytes"}) {
    limits.memory = std::min(limits.memory, read(name).value_or(limits.memory));
  }
  if (const auto quota = read("/cpu.cfs_quota_us")) {
    apply_quota(limits, *quota, read("/cpu.cfs_period_us").value_or(0));
  }
  Index quota = 0;
  Index period = 0;
  std::ifstream(folder + "/cpu.max") >> quota >> period;
  apply_quota(limits, quota, period);
}

}  // namespace

ContainerLimits container_limits(const std::string& root) {
  ContainerLimits limits;
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string group;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    const bool matters = controllers.empty() || controllers == "memory" || controllers == "cpu" ||
                         controllers == "cpu,cpuacct";
    if (!matters) continue;
    // The limits of the groups above apply too. A container may see only the top one, as its own.
    std::string folder = root + "/sys/fs/cgroup/";
    const std::size_t top = folder.append(controllers).size();
    for (folder += group == "/" ? "" : group;; folder.resize(folder.rfind('/'))) {
      apply_group(limits, folder);
      if (folder.size() <= top) break;
    }
  }
  return limits;
}

}  // namespace starling
