#pragma once

#include <string>
#include <vector>

namespace starling::launch {

/// A node as a host file or an inventory describes it. What is empty or zero is left to ssh.
struct HostEntry {
  std::string name;
  std::string address;  ///< What ssh connects to.
  std::string user;
  int port = 0;
  std::vector<std::string> ssh_options;
  bool is_local = false;  ///< Declared to be this machine.
  int slots = 1;          ///< The ranks it takes.
  std::vector<std::string> groups;
  int allotted_cores = 0;  ///< If Slurm has allotted any, srun leads to the node in place of ssh.
};

/// Reads an MPI host file or an Ansible inventory, whichever the content is. There is at least one
/// host, each is listed once, and they keep the file's order. Throws an InputError.
std::vector<HostEntry> read_hosts(const std::string& path);

}  // namespace starling::launch
