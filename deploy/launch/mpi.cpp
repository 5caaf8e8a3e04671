#include "launch/mpi.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cmath>
#include <fstream>
#include <set>
#include <sstream>

#include <starling/error.hpp>

namespace starling::deploy {
namespace {

namespace fs = std::filesystem;

// The shell finds the node's own Starling, whose path may differ from the head's.
constexpr std::array keeper{"/bin/sh", "-c", R"(exec "$STARLING_WARDEN/starling" --role keeper)"};

// By name, since only cluster/ is compiled against MPI. It may be called before MPI is started.
void* version_function() {
  return dlsym(RTLD_DEFAULT, "MPI_Get_library_version");
}

/// A library that was built into a prefix of its own has its launcher there. Debian has both
/// launchers side by side, and `mpiexec` is whichever was installed with the higher priority.
Mpi mpi_with(const fs::path& library, bool is_open_mpi) {
  const fs::path beside = library.parent_path().parent_path() / "bin/mpiexec";
  const bool is_systems = beside == "/usr/bin/mpiexec" || beside == "/bin/mpiexec";
  if (!is_systems && is_program(beside)) return {is_open_mpi, beside};
  std::string launcher = find_in_path(is_open_mpi ? "mpiexec.openmpi" : "mpiexec.hydra");
  if (launcher.empty() && is_open_mpi) launcher = find_in_path("orterun");
  if (launcher.empty()) {
    throw Error(fmt::format("the program is built with {}, whose mpirun is missing; install {}",
                            is_open_mpi ? "Open MPI" : "MPICH",
                            is_open_mpi ? "openmpi-bin" : "mpich"));
  }
  return {is_open_mpi, launcher};
}

std::string host_list(std::span<const Seat> seats) {
  Words hosts;
  for (const Seat& seat : seats) hosts.push_back(fmt::format("{}:{}", seat.host(), seat.ranks));
  return fmt::format("{}", fmt::join(hosts, ","));
}

Environment open_mpi_settings(std::span<const Seat> seats, const std::string& relay,
                              double patience) {
  // The user's own choice of these stands.
  Environment settings{
      {"hwloc_base_binding_policy", "none"},
      {"oob_tcp_keepalive_time", "5"},
      {"oob_tcp_keepalive_intvl", "1"},
      // Later than the wardens, who can tell which node it was.
      {"oob_tcp_keepalive_probes", fmt::format("{:.0f}", std::min(patience + 2, 120.0))}};
  std::erase_if(settings, [](const auto& setting) {
    return !variable(("OMPI_MCA_" + setting.first).c_str()).empty();
  });
  settings.insert(
      {{"plm", "rsh"},
       // Each daemon insists on finding one of these, though it starts no other.
       {"plm_rsh_agent", relay + " --role relay:/bin/false"},
       {"plm_rsh_no_tree_spawn", "1"},
       {"routed", "direct"},
       {"rmaps_base_mapping_policy", "slot"},
       {"orte_default_hostfile", "none"},
       // Both keep each process a child of a thread that lasts, so that it dies with it.
       {"orte_leave_session_attached", "1"},
       {"odls_base_num_threads", "0"},
       {"odls_base_sigkill_timeout", "0"}});
  if (seats.size() > 1 && open_mpi_setting("oob_tcp_if_exclude").empty()) {
    std::set<std::string> subnets;
    for (const Seat& seat : seats) subnets.insert(seat.interface.subnet());
    settings["oob_tcp_if_include"] = fmt::format("{}", fmt::join(subnets, ","));
  }
  Environment variables{{"OMPI_ALLOW_RUN_AS_ROOT", "1"}, {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"}};
  for (const auto& [name, value] : settings) variables["OMPI_MCA_" + name] = value;
  return variables;
}

}  // namespace

std::string own_mpi_version() {
  const auto ask = reinterpret_cast<int (*)(char*, int*)>(version_function());
  if (ask == nullptr) return "an unknown MPI";
  std::vector<char> text(1 << 14);
  int length = 0;
  ask(text.data(), &length);
  // "Open MPI v4.1.4, package: ..." or "MPICH Version:  4.0.2"
  const std::string line(text.data(), std::strcspn(text.data(), ",\n"));
  const std::size_t number = std::min(line.find_first_of("0123456789"), line.size());
  const std::string name =
      line.starts_with("Open MPI") ? "Open MPI" : line.substr(0, line.find(' '));
  return name + " " + line.substr(number);
}

Mpi own_mpi() {
  Dl_info library{.dli_fname = ""};
  dladdr(version_function(), &library);
  return mpi_with(library.dli_fname, own_mpi_version().starts_with("Open MPI"));
}

Mpi mpi_of(const std::string& program) {
  std::istringstream lines(output_of({"ldd", program}));
  for (std::string line; std::getline(lines, line);) {
    std::string name, arrow, path;
    std::istringstream(line) >> name >> arrow >> path;
    if (name.starts_with("libmpich.") || name == "libmpi.so.12") return mpi_with(path, false);
    if (name.starts_with("libmpi.")) return mpi_with(path, true);
  }
  return own_mpi();
}

std::string open_mpi_setting(const std::string& name) {
  std::string value = variable(("OMPI_MCA_" + name).c_str());
  for (const std::string& path : {variable("HOME") + "/.openmpi/mca-params.conf",
                                  std::string("/etc/openmpi/openmpi-mca-params.conf")}) {
    if (!value.empty()) break;
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      std::erase_if(line,
                    [](char letter) { return letter == ' ' || letter == '\t' || letter == '"'; });
      if (line.starts_with(name + "=")) value = line.substr(name.size() + 1);
    }
  }
  return value;
}

Spawn launcher_command(const Mpi& mpi, std::span<const Seat> seats, const std::string& relay,
                       double patience) {
  int ranks = 0;
  for (const Seat& seat : seats) ranks += seat.ranks;
  Spawn command{.words = {mpi.launcher}};
  const auto add = [&](const Words& more) {
    command.words.insert(command.words.end(), more.begin(), more.end());
  };
  if (mpi.is_open_mpi) {
    command.environment = open_mpi_settings(seats, relay, patience);
    add({"--host", host_list(seats)});
  } else {
    command.environment["HYDRA_LAUNCHER_EXTRA_ARGS"] = "--role relay";
    add({"-launcher", "rsh", "-launcher-exec", relay, "-genvnone", "-hosts", host_list(seats),
         "-localhost", seats[0].host()});
  }
  add({"-wdir", "/", "-n", std::to_string(ranks)});
  add({keeper.begin(), keeper.end()});
  return command;
}

Environment rank_settings(const Mpi& mpi, const std::string& interface) {
  if (interface.empty()) return {};
  if (!mpi.is_open_mpi) {  // one for each of MPICH's network modules
    return {{"UCX_NET_DEVICES", interface},
            {"FI_TCP_IFACE", interface},
            {"FI_SOCKETS_IFACE", interface},
            {"MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE", interface}};
  }
  // Open MPI refuses to have both lists.
  if (!open_mpi_setting("btl_tcp_if_exclude").empty()) return {};
  return {{"OMPI_MCA_btl_tcp_if_include", interface}};
}

}  // namespace starling::deploy
