#include "launch/network.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <filesystem>
#include <memory>

#include <starling/text.hpp>

namespace starling::launch {
namespace {

std::uint32_t number_of(const sockaddr* address) {
  return ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr);
}

std::string dotted(std::uint32_t address) {
  return fmt::format("{}.{}.{}.{}", address >> 24, address >> 16 & 255, address >> 8 & 255,
                     address & 255);
}

std::uint32_t network_of(std::uint32_t address, int prefix) {
  return static_cast<std::uint32_t>(address & ~std::uint64_t{0} << (32 - prefix));
}

bool is_loopback(std::uint32_t address) {
  return address >> 24 == 127;
}

bool matches(const Interface& interface, const std::string& item) {
  const std::size_t slash = item.find('/');
  in_addr network{};
  if (inet_pton(AF_INET, item.substr(0, slash).c_str(), &network) != 1) {
    return item == interface.name;
  }
  const long prefix = slash == item.npos ? 32 : std::strtol(&item[slash + 1], nullptr, 10);
  const int bits = static_cast<int>(std::clamp(prefix, 0L, 32L));
  return network_of(ntohl(network.s_addr), bits) == network_of(interface.address, bits);
}

Route route_between(std::span<const Interface> head, std::span<const Interface> node) {
  Route best;
  for (const Interface& near : head) {
    for (const Interface& far : node) {
      const bool is_better = !best.exists() || (best.node.wireless && !far.wireless) ||
                             (best.head.wireless && !near.wireless && !far.wireless);
      if (near.is_neighbour_of(far) && is_better) best = {near, far};
    }
  }
  return best;
}

/// The route on the interfaces that `list` selects, if they are neighbours.
Route route_on(const Attachment& head, const Attachment& node, const std::string& list) {
  // A PC's eno1 and a board's eth0 may be on one switch, so the head need not match the list.
  const std::vector<Interface> far = select_interfaces(node.interfaces, list);
  const Route both = route_between(select_interfaces(head.interfaces, list), far);
  return both.exists() ? both : route_between(head.interfaces, far);
}

}  // namespace

std::string Interface::address_text() const {
  return dotted(address);
}

std::string Interface::subnet() const {
  return fmt::format("{}/{}", dotted(network_of(address, prefix)), prefix);
}

bool Interface::is_neighbour_of(const Interface& other) const {
  const int bits = std::max(prefix, other.prefix);
  return address != other.address && network_of(address, bits) == network_of(other.address, bits);
}

std::vector<Interface> local_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    if ((entry->ifa_flags & IFF_RUNNING) == 0 || is_loopback(number_of(entry->ifa_addr))) continue;
    const std::string name = entry->ifa_name;
    std::error_code absent;
    const bool wireless = name.starts_with("wl") ||
                          std::filesystem::exists("/sys/class/net/" + name + "/wireless", absent);
    interfaces.push_back(
        {name, number_of(entry->ifa_addr), std::popcount(number_of(entry->ifa_netmask)), wireless});
  }
  return interfaces;
}

bool is_this_machine(const std::string& host) {
  std::array<char, 256> own{};
  gethostname(own.data(), own.size() - 1);
  const std::string name = lower_case(host);
  if (name == "localhost" || name == "::1" || name == lower_case(own.data())) return true;
  const addrinfo hints{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return false;
  const std::uint32_t address = number_of(found->ai_addr);
  freeaddrinfo(found);
  return is_loopback(address) ||
         std::ranges::count(local_interfaces(), address, &Interface::address) > 0;
}

std::vector<Interface> select_interfaces(std::span<const Interface> all, const std::string& list) {
  std::vector<Interface> selected;
  for (const std::string_view part : split(list, ",")) {
    const std::string item(trimmed(part));
    std::ranges::copy_if(all, std::back_inserter(selected),
                         [&](const Interface& interface) { return matches(interface, item); });
  }
  return selected;
}

Route choose_route(const Attachment& head, const Attachment& node, const std::string& wanted) {
  if (!wanted.empty()) return route_on(head, node, wanted);
  for (const std::string& list : {node.configured, head.configured}) {
    if (Route route = route_on(head, node, list); route.exists()) return route;
  }
  // These two have reached each other, even if through a router.
  const std::vector<Interface> near = select_interfaces(head.interfaces, node.ssh_client);
  const std::vector<Interface> far = select_interfaces(node.interfaces, node.ssh_address);
  if (!near.empty() && !far.empty()) return {near[0], far[0]};
  return route_between(head.interfaces, node.interfaces);
}

}  // namespace starling::launch
