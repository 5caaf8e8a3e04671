#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace starling::launch {

/// A network interface with an IPv4 address and a live link.
struct Interface {
  std::string name;
  std::uint32_t address = 0;
  int prefix = 32;
  bool wireless = false;

  std::string address_text() const;
  /// Such as 192.168.1.0/24.
  std::string subnet() const;
  /// Whether `other` is another address on the same subnet. Two nodes' docker0 are not neighbours.
  bool is_neighbour_of(const Interface& other) const;
};

/// This machine's, without loopback.
std::vector<Interface> local_interfaces();

/// Whether a host name or address stands for this machine. It may wait for a name server.
bool is_this_machine(const std::string& host);

/// What a node knows of its own place on the network.
struct Attachment {
  std::vector<Interface> interfaces;
  std::string configured;   ///< The interfaces that Open MPI's settings name, if they do.
  std::string ssh_address;  ///< Its own end of the head's connection to it.
  std::string ssh_client;   ///< The head's end.
};

/// The interfaces that a list of names and subnets, such as `eth0,10.0.0.0/24`, selects.
std::vector<Interface> select_interfaces(std::span<const Interface> all, const std::string& list);

/// The interfaces between the head and a node. Both names are empty if there is no way.
struct Route {
  Interface head;
  Interface node;

  bool exists() const { return !node.name.empty(); }
};

/// The route for a job. Without a `wanted` list, that is the configured one if it leads to the
/// head, else the one that SSH took, else any shared subnet.
Route choose_route(const Attachment& head, const Attachment& node, const std::string& wanted);

}  // namespace starling::launch
