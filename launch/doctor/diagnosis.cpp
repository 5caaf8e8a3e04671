#include "launch/doctor/diagnosis.hpp"

#include <fmt/core.h>

#include <starling/memory.hpp>

namespace starling::launch {
namespace {

using Verdict = std::optional<Finding>;

// Well above Fast Ethernet, and well below what a Cortex-A7 gets out of a gigabit.
constexpr double slowest_mbit = 250;
constexpr Index least_memory = 300'000'000;
constexpr double hottest_celsius = 75;  // where an H3 starts to lower its clock
constexpr double lowest_share_of_clock = 0.9;

Verdict check_interface(const Chart& node, const Chart& head) {
  if (node.interface.name.empty()) return {};
  const Attachment& network = node.identity->network;
  const std::string remedy =
      fmt::format("set btl_tcp_if_include to {} in ~/.openmpi/mca-params.conf, or run the playbook",
                  node.interface.name);
  if (node.interface.wireless) {
    return Finding{"interface", fmt::format("jobs would go over Wi-Fi ({})", node.interface.name),
                   "plug in its cable, and list it by its wired address"};
  }
  if (!head.identity->mpi.starts_with("Open MPI")) return {};
  const auto chosen = select_interfaces(network.interfaces, network.configured);
  if (!network.configured.empty() &&
      std::ranges::count(chosen, node.interface.name, &Interface::name) == 0) {
    return Finding{"interface",
                   fmt::format("Open MPI is set to the interface {}, but the cluster is on {}",
                               network.configured, node.interface.name),
                   remedy};
  }
  for (const Interface& other : network.configured.empty() ? network.interfaces : chosen) {
    if (other.name == node.interface.name) continue;
    return Finding{
        "interface",
        fmt::format("a plain mpirun would also try the interface {}, and may hang", other.name),
        remedy};
  }
  return {};
}

Verdict check_link(const Chart& node, const Chart& /*head*/) {
  const auto negotiated = node.health->link_mbit.find(node.interface.name);
  if (negotiated != node.health->link_mbit.end() && negotiated->second < 1000) {
    return Finding{"slow_link",
                   fmt::format("its link is slow: {} has negotiated {} Mbit/s", negotiated->first,
                               negotiated->second),
                   "use a gigabit port and a cable with all four pairs"};
  }
  if (!node.link || node.link->mbit >= slowest_mbit) return {};
  return Finding{"slow_link",
                 fmt::format("its link is slow: {:.0f} Mbit/s to this machine", node.link->mbit),
                 "try another cable or port; if every node is slow, try this machine's"};
}

Verdict check_cores(const Chart& node, const Chart& /*head*/) {
  const Health& health = *node.health;
  if (health.usable_cores < health.cores) {
    return Finding{
        "cores",
        fmt::format("jobs are bound to {} of its {} cores", health.usable_cores, health.cores),
        "look for taskset, CPUAffinity or a CPU quota on sshd, and for maxcpus or "
        "isolcpus on the kernel's command line"};
  }
  const long threads = std::strtol(health.thread_setting.c_str(), nullptr, 10);
  if (threads > 0 && threads < health.cores) {
    return Finding{
        "cores",
        fmt::format("OMP_NUM_THREADS holds jobs to {} of its {} cores", threads, health.cores),
        "remove it from the login scripts and /etc/environment"};
  }
  const std::string& binding = health.binding_setting;
  if (health.cores == 1 || !(binding.starts_with("core") || binding.starts_with("hwthread")))
    return {};
  return Finding{
      "cores", fmt::format("Open MPI is set to bind each rank to 1 of its {} cores", health.cores),
      "set hwloc_base_binding_policy = none in ~/.openmpi/mca-params.conf"};
}

Verdict check_mpirun(const Chart& node, const Chart& /*head*/) {
  const std::string& mpirun = node.health->mpirun;
  if (mpirun.empty() || node.identity->mpi.starts_with(mpirun)) return {};
  return Finding{
      "mpirun", fmt::format("its mpirun is {}'s, but Starling uses {}", mpirun, node.identity->mpi),
      "use starling launch, or choose with `update-alternatives --config mpirun`"};
}

Verdict check_memory(const Chart& node, const Chart& /*head*/) {
  if (node.health->memory >= least_memory) return {};
  return Finding{
      "memory",
      fmt::format("only {} of memory is free", size_text(static_cast<double>(node.health->memory))),
      "stop other programs, such as a desktop, and empty /dev/shm and /tmp"};
}

Verdict check_heat(const Chart& node, const Chart& /*head*/) {
  if (node.health->celsius.value_or(0) < hottest_celsius) return {};
  return Finding{"heat", fmt::format("it is hot: {:.0f} degrees Celsius", *node.health->celsius),
                 "fit a heat sink or a fan, and leave room between the boards"};
}

Verdict check_clock(const Chart& node, const Chart& /*head*/) {
  const Health& health = *node.health;
  if (!health.clock_mhz || *health.clock_mhz >= lowest_share_of_clock * *health.full_clock_mhz)
    return {};
  return Finding{"clock",
                 fmt::format("its clock is lowered to {:.0f} of {:.0f} MHz", *health.clock_mhz,
                             *health.full_clock_mhz),
                 "cool it, or raise the limit and choose the ondemand governor with cpufreq-set"};
}

/// When a Pi's flags show any of `mask`: "is", "has been" or never.
const char* tense_of(const Health& health, Index mask) {
  if ((health.throttling & mask) != 0) return "is";
  return (health.throttling >> since_boot & mask) != 0 ? "has been" : nullptr;
}

Verdict check_power(const Chart& node, const Chart& /*head*/) {
  const char* tense = tense_of(*node.health, under_voltage);
  if (tense == nullptr) return {};
  return Finding{"power", fmt::format("its supply voltage {} too low", tense),
                 "use a supply made for this Pi and a short, thick cable; low voltage slows the "
                 "board and can corrupt its card"};
}

Verdict check_throttling(const Chart& node, const Chart& /*head*/) {
  const char* tense = tense_of(*node.health, clock_lowered);
  if (tense == nullptr) return {};
  return Finding{"throttling", fmt::format("its firmware {} lowering its clock", tense),
                 "cool it, and check its power supply"};
}

Verdict check_gpu(const Chart& node, const Chart& /*head*/) {
  const Health& health = *node.health;
  if (!health.gpu.empty() && !health.gpu_is_software) return {};
  const std::string cause =
      health.gpu.empty() ? health.gpu_error : health.gpu + " draws on the CPU";
  return Finding{"gpu", fmt::format("no GPU ({})", cause),
                 "only --backend gles needs one; on a board, the playbook installs Mesa and adds "
                 "the user to the group render"};
}

}  // namespace

std::vector<Finding> diagnose(const Chart& node, const Chart& head) {
  std::vector<Finding> findings;
  if (!node.health) return findings;
  for (const auto check : {check_interface, check_link, check_cores, check_mpirun, check_memory,
                           check_heat, check_clock, check_power, check_throttling, check_gpu}) {
    if (Verdict verdict = check(node, head)) findings.push_back(std::move(*verdict));
  }
  return findings;
}

}  // namespace starling::launch
