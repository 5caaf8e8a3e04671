#include "launch/identity.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <sys/utsname.h>

#include <fstream>
#include <sstream>

#include <starling/bytes.hpp>

#include "cluster/mpi_library.hpp"
#include "core/build.hpp"

namespace starling::launch {
namespace {

// Not the kernel's word, since a 64-bit kernel may run a 32-bit system.
#if defined(__x86_64__)
constexpr auto machine = "amd64";
#elif defined(__aarch64__)
constexpr auto machine = "arm64";
#elif defined(__arm__)
constexpr auto machine = "armhf";
#else
constexpr auto machine = sizeof(void*) == 8 ? "64-bit" : "32-bit";
#endif

}  // namespace

std::string own_build() {
  static const std::string build = fmt::format("{} {}", machine, checksum_text(build_checksum()));
  return build;
}

Identity identify_this_node(const std::string& folder) {
  utsname system{};
  uname(&system);
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  std::error_code hidden;
  Identity identity{
      .place = fmt::format("{} {} {}", first_line("/proc/sys/kernel/random/boot_id"),
                           std::filesystem::read_symlink("/proc/self/ns/net", hidden).string(),
                           system.nodename),
      .machine = machine,
      .mpi = mpi_version(),
      .folder = folder,
      .cores = CPU_COUNT(&cores),
      .network = {local_interfaces(), open_mpi_setting("btl_tcp_if_include")}};
  std::string port;
  std::istringstream(variable("SSH_CONNECTION")) >> identity.network.ssh_client >> port >>
      identity.network.ssh_address;
  return identity;
}

void put(ByteWriter& writer, const Identity& identity) {
  const Attachment& network = identity.network;
  put(writer, Words{identity.place, identity.machine, identity.mpi, identity.folder,
                    network.configured, network.ssh_address, network.ssh_client});
  put(writer, identity.cores);
  for (const Interface& interface : network.interfaces) {
    put(writer, interface.name);
    writer.put(interface.address);
    put(writer, interface.prefix);
    writer.put(interface.wireless);
  }
}

Identity get_identity(ByteReader reader) {
  const Words texts = get_words(reader);
  Identity identity{texts.at(0), texts.at(1), texts.at(2), texts.at(3), reader.get<std::int32_t>()};
  identity.network = {{}, texts.at(4), texts.at(5), texts.at(6)};
  while (!reader.done()) {
    identity.network.interfaces.push_back({reader.get_string(), reader.get<std::uint32_t>(),
                                           reader.get<std::int32_t>(), reader.get<bool>()});
  }
  return identity;
}

void put(ByteWriter& writer, const Assignment& assignment) {
  put(writer, assignment.program);
  put(writer, assignment.checksum);
  put(writer, assignment.arguments);
  put(writer, assignment.folder);
  put(writer, assignment.environment);
  put(writer, assignment.daemon);
  put(writer, assignment.interface);
  put(writer, assignment.interpreter);
}

Assignment get_assignment(ByteReader reader) {
  return {reader.get_string(),     reader.get_string(), get_words(reader),   reader.get_string(),
          get_environment(reader), reader.get_string(), reader.get_string(), get_words(reader)};
}

std::string program_bytes(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(bytes).str();
}

std::string program_checksum(const std::string& bytes) {
  return checksum_text(checksum(std::as_bytes(std::span(bytes))));
}

}  // namespace starling::launch
