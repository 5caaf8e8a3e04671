#include "launch/slurm.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

#include <starling/error.hpp>

namespace starling::launch {
namespace {

/// Slurm writes 4, 4, 4 and 2 as "4(x3),2".
std::vector<int> cores_of_nodes() {
  std::vector<int> cores;
  std::istringstream items(variable("SLURM_JOB_CPUS_PER_NODE"));
  for (std::string item; std::getline(items, item, ',');) {
    const std::size_t times = item.find('x');
    cores.insert(cores.end(), times == item.npos ? 1 : std::stoi(item.substr(times + 1)),
                 std::stoi(item));
  }
  return cores;
}

}  // namespace

bool is_in_allocation() {
  return !variable("SLURM_JOB_NODELIST").empty();
}

std::vector<HostEntry> allocated_hosts() {
  const std::string own_name = variable("SLURMD_NODENAME");
  if (own_name.empty()) {
    throw InputError(
        "this shell is not on a node of the allocation, and launch runs rank 0 where it is typed; "
        "use sbatch, or first get there with `srun --pty bash`");
  }
  const std::string listing = output_of({"scontrol", "show", "hostnames"});
  std::istringstream names(listing);
  std::vector<HostEntry> hosts;
  for (const int cores : cores_of_nodes()) {
    HostEntry& host = hosts.emplace_back(HostEntry{.allotted_cores = cores});
    names >> host.name;
    host.address = host.name;
    host.is_local = host.name == own_name;
  }
  if (std::ranges::none_of(hosts, &HostEntry::is_local)) {
    throw Error("scontrol does not list the allocation's nodes: " + listing);
  }
  return hosts;
}

Words srun_command(const HostEntry& host) {
  return {"srun",       "--quiet",
          "--overlap",  "--mpi=none",
          "--nodes=1",  "--nodelist=" + host.name,
          "--ntasks=1", "--ntasks-per-node=1",
          "--chdir=/",  fmt::format("--cpus-per-task={}", host.allotted_cores)};
}

Environment without_slurm() {
  Environment variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (text.starts_with("SLURM")) variables[text.substr(0, text.find('='))] = "";
  }
  return variables;
}

}  // namespace starling::launch
