#include "launch/mpi.hpp"

#include <fmt/format.h>

#include <fstream>
#include <set>
#include <sstream>

#include <starling/error.hpp>
#include <starling/text.hpp>

#include "cluster/mpi_library.hpp"

namespace starling::launch {
namespace {

namespace fs = std::filesystem;

// The shell finds the node's own Starling, whose path may differ from the head's.
constexpr std::array keeper{"/bin/sh", "-c", R"(exec "$STARLING_WARDEN/starling" --role keeper)"};

void add_words(Spawn& command, const Words& more) {
  command.words.insert(command.words.end(), more.begin(), more.end());
}

/// Open MPI 5 miscounts the slots of addresses that are given by --host, but not those in a file.
std::string write_host_file(const Seating& seating, const char* before_ranks) {
  std::string path = seating.folder + "/hosts";
  std::ofstream file(path);
  for (const Seat& seat : seating.seats) file << seat.host() << before_ranks << seat.ranks << '\n';
  if (!file.flush()) fail_to("write " + path);
  return path;
}

/// The names under which a version of Open MPI knows its launcher's settings.
struct Dialect {
  std::string prefix, remote, binding, keepalive, interfaces;
};

void instruct_open_mpi(Spawn& launcher, const Seating& seating, const Dialect& dialect,
                       Environment settings) {
  const auto unless_set = [&](const std::string& name, const std::string& value) {
    if (variable((dialect.prefix + name).c_str()).empty()) settings[name] = value;
  };
  if (variable((dialect.prefix + dialect.binding).c_str()).empty()) {
    add_words(launcher, {"--bind-to", "none"});
  }
  unless_set(dialect.keepalive + "_time", "5");
  unless_set(dialect.keepalive + "_intvl", "1");
  // Later than the wardens, who can tell which node it was.
  unless_set(dialect.keepalive + "_probes",
             fmt::format("{:.0f}", std::min(seating.patience + 2, 120.0)));
  const std::string remote = "plm_" + dialect.remote;
  settings.insert({{"plm", dialect.remote},
                   // Each daemon insists on finding one of these, though it starts no other.
                   {remote + "_agent", seating.folder + "/starling --role relay:/bin/false"},
                   {remote + "_no_tree_spawn", "1"},
                   // It keeps each rank a child of a thread that lasts, so that it dies with it.
                   {"odls_base_num_threads", "0"}});
  if (seating.seats.size() > 1 && open_mpi_setting("oob_tcp_if_exclude").empty()) {
    std::set<std::string> subnets;
    for (const Seat& seat : seating.seats) subnets.insert(seat.interface.subnet());
    settings[dialect.interfaces] = joined(subnets, ",");
  }
  launcher.environment = {{"OMPI_ALLOW_RUN_AS_ROOT", "1"}, {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"}};
  for (const auto& [name, value] : settings) launcher.environment[dialect.prefix + name] = value;
  add_words(launcher, {"--hostfile", write_host_file(seating, " slots="), "--map-by", "slot",
                       "--leave-session-attached"});
}

void instruct_open_mpi_4(Spawn& launcher, const Seating& seating) {
  instruct_open_mpi(
      launcher, seating,
      {"OMPI_MCA_", "rsh", "hwloc_base_binding_policy", "oob_tcp_keepalive", "oob_tcp_if_include"},
      {{"routed", "direct"},
       {"orte_default_hostfile", "none"},
       {"odls_base_sigkill_timeout", "0"}});
}

void instruct_open_mpi_5(Spawn& launcher, const Seating& seating) {
  instruct_open_mpi(
      launcher, seating,
      {"PRTE_MCA_", "ssh", "hwloc_default_binding_policy", "oob_tcp_keepalive", "prte_if_include"},
      {{"prte_default_hostfile", "/dev/null"}, {"rml_base_radix", "256"}});
}

Environment confine_open_mpi(const std::string& interface) {
  // It refuses to have both lists.
  if (!open_mpi_setting("btl_tcp_if_exclude").empty()) return {};
  return {{"OMPI_MCA_btl_tcp_if_include", interface}};
}

void instruct_mpich(Spawn& launcher, const Seating& seating) {
  launcher.environment["HYDRA_LAUNCHER_EXTRA_ARGS"] = "--role relay";
  add_words(launcher,
            {"-launcher", "rsh", "-launcher-exec", seating.folder + "/starling", "-genvnone", "-f",
             write_host_file(seating, ":"), "-localhost", seating.seats[0].host()});
}

Environment confine_mpich(const std::string& interface) {
  return {{"UCX_NET_DEVICES", interface},  // one for each of its network modules
          {"FI_TCP_IFACE", interface},
          {"FI_SOCKETS_IFACE", interface},
          {"MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE", interface},
          // A PC's address may be on a bridge, which later versions of UCX pass over.
          {"UCX_TCP_BRIDGE_ENABLE", "y"},
          {"UCX_WARN_UNUSED_ENV_VARS", "n"},
          {"UCX_LOG_FILE", "stderr"}};
}

constexpr Adapter open_mpi_4{"orted", instruct_open_mpi_4, confine_open_mpi};
constexpr Adapter open_mpi_5{"prted", instruct_open_mpi_5, confine_open_mpi};
constexpr Adapter mpich{"hydra_pmi_proxy", instruct_mpich, confine_mpich};

/// A library that was built into a prefix of its own has its launcher there. Debian has both
/// launchers side by side, and `mpiexec` is whichever was installed with the higher priority.
Mpi mpi_with(const fs::path& library, bool is_open_mpi) {
  std::string launcher = library.parent_path().parent_path() / "bin/mpiexec";
  if (launcher == "/usr/bin/mpiexec" || launcher == "/bin/mpiexec" || !is_program(launcher)) {
    launcher = find_in_path(is_open_mpi ? "mpiexec.openmpi" : "mpiexec.hydra");
  }
  if (launcher.empty()) {
    throw Error(fmt::format("the program is built with {}, whose mpirun is missing; install {}",
                            is_open_mpi ? "Open MPI" : "MPICH",
                            is_open_mpi ? "openmpi-bin" : "mpich"));
  }
  if (!is_open_mpi) return {launcher, &mpich};
  return {launcher, fs::canonical(launcher).filename() == "orterun" ? &open_mpi_4 : &open_mpi_5};
}

}  // namespace

Mpi own_mpi() {
  return mpi_with(mpi_library_path(), mpi_version().starts_with("Open MPI"));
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

Spawn launcher_command(const Mpi& mpi, const Seating& seating) {
  int ranks = 0;
  for (const Seat& seat : seating.seats) ranks += seat.ranks;
  Spawn command{.words = {mpi.launcher}};
  mpi.adapter->instruct(command, seating);
  add_words(command, {"-wdir", "/", "-n", std::to_string(ranks)});
  add_words(command, {keeper.begin(), keeper.end()});
  return command;
}

}  // namespace starling::launch
