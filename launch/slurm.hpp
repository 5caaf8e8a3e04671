#pragma once

#include "launch/hosts.hpp"
#include "launch/process.hpp"

namespace starling::launch {

/// Whether this process runs in a Slurm allocation.
bool is_in_allocation();

/// The allocation's nodes, each with one rank. One of them is this machine, or it throws.
std::vector<HostEntry> allocated_hosts();

/// The words that run a command on one of them, in place of ssh.
Words srun_command(const HostEntry& host);

/// Slurm's variables in this process, each with no value. A launcher that saw them would place the
/// ranks by itself.
Environment without_slurm();

}  // namespace starling::launch
