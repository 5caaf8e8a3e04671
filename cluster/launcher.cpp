#include "cluster/launcher.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string_view>
#include <thread>

#include "cluster/session.hpp"
#include "cluster/timeline.hpp"

namespace starling {
namespace {

using namespace std::chrono_literals;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// Whether a file of Open MPI parameters picks the messaging layer. Debian's only rules some out.
bool picks_messaging_layer(const std::string& path) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::erase_if(line, [](char letter) { return letter == ' ' || letter == '\t'; });
    const bool is_choice = line.starts_with("pml=") || line.starts_with("mtl=");
    if (is_choice && (line[4] != '^' || line.find("ob1") != line.npos)) return true;
  }
  return false;
}

std::atomic<bool> launcher_is_ending_job = false;

extern "C" void note_end_of_job(int /*signal*/) {
  launcher_is_ending_job = true;
}

/// MPICH's launcher kills the other ranks when one exits, and then reports their signal as the
/// job's status. So the others wait, while rank 0 asks it to end the job with the right one.
void leave_hydra(int status, bool is_root) {
  std::string parent;
  std::ifstream("/proc/" + std::to_string(getppid()) + "/comm") >> parent;
  // A wrapper must get to see its rank's exit status.
  if (parent != "hydra_pmi_proxy") return;
  std::fflush(nullptr);
  if (is_root) {
    std::this_thread::sleep_for(20ms);  // for the launcher to pass the message on
    const auto socket = static_cast<int>(std::strtol(variable("PMI_FD").data(), nullptr, 10));
    dprintf(socket, "cmd=abort exitcode=%d\n", status);
  }
  std::this_thread::sleep_for(3s);
}

}  // namespace

bool under_launcher() {
  // Open MPI sets the first, MPICH the second, and Slurm one of the last two.
  constexpr std::array marks{"OMPI_COMM_WORLD_SIZE", "PMI_RANK", "PMIX_RANK"};
  return std::ranges::any_of(marks, [](const char* name) { return !variable(name).empty(); });
}

// It keeps to the C library, as the C++ one may not have started yet.
std::optional<Launcher> find_launcher() {
  std::optional<Launcher> daemon;
  for (pid_t process = getppid(); process > 0;) {
    std::array<char, 128> text{};
    std::snprintf(text.data(), text.size(), "/proc/%d/stat", process);
    const int file = open(text.data(), O_RDONLY | O_CLOEXEC);
    if (file < 0) break;
    text.fill('\0');
    const ssize_t length = read(file, text.data(), text.size() - 1);
    close(file);
    const std::string_view line = text.data();  // "PID (NAME) STATE PARENT ..."
    if (length <= 0 || line.rfind(')') == line.npos) break;

    const std::string_view name = line.substr(line.find('(') + 1);
    const auto is = [&](std::string_view program) { return name.starts_with(program); };
    if (is("mpirun") || is("mpiexec") || is("orterun") || is("prterun")) return Launcher{process};
    if (is("orted") || is("prted")) return Launcher{process, true};
    if (is("hydra_pmi_proxy")) daemon = Launcher{process, true};  // MPICH has one on every host
    process = static_cast<pid_t>(std::strtol(&line[line.rfind(')')] + 4, nullptr, 10));
  }
  return daemon;
}

void choose_mpi_defaults() {
  if (!variable("OMPI_MCA_mtl").empty() || !variable("OMPI_MCA_mca_base_param_files").empty() ||
      picks_messaging_layer(std::string(variable("HOME")) + "/.openmpi/mca-params.conf") ||
      picks_messaging_layer("/etc/openmpi/openmpi-mca-params.conf")) {
    return;
  }
  // Spares Open MPI a search for fabrics that boards and laptops lack.
  setenv("OMPI_MCA_pml", "ob1", 0);
}

// PMIx leaves Nagle's algorithm on, so the second of two requests in MPI_Finalize waits 40 ms for
// a delayed acknowledgement. It offers no setting, but the socket is this process's own.
void hasten_launcher_socket() {
  const std::string_view uri = variable("PMIX_SERVER_URI2");  // "JOB;tcp4://127.0.0.1:PORT"
  if (uri.find(";tcp4://") == uri.npos) return;
  const long port = std::strtol(&uri[uri.rfind(':')] + 1, nullptr, 10);
  constexpr int early_descriptors = 64;
  for (int descriptor = 0; descriptor < early_descriptors; ++descriptor) {
    sockaddr_in peer{};
    socklen_t length = sizeof peer;
    if (getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &length) == 0 &&
        peer.sin_family == AF_INET && ntohs(peer.sin_port) == port) {
      const int on = 1;
      setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
      return;
    }
  }
}

// Open MPI prints banners for an exit with a status, and another for MPI_Abort, but none for the
// PMIx call beneath MPI_Abort. Only a reported failure comes here, so a crash keeps its banner.
void leave_failed_job(int status, bool is_root, bool first_on_host) {
  if (!variable("PMI_FD").empty()) return leave_hydra(status, is_root);
  using Abort = int (*)(int status, const char* message, void* ranks, std::size_t count);
  const auto abort_job = reinterpret_cast<Abort>(dlsym(RTLD_DEFAULT, "PMIx_Abort"));
  const std::optional<Launcher> launcher = find_launcher();
  // A wrapper must get to see its rank's exit status, which an abort could prevent.
  if (abort_job == nullptr || variable("OMPI_MCA_orte_launch").empty() || !launcher ||
      launcher->process != getppid()) {
    return;
  }
  std::fflush(nullptr);
  std::signal(SIGCONT, note_end_of_job);
  std::signal(SIGTERM, note_end_of_job);
  if (is_root) {
    // On a thread of its own, in case the launcher never answers.
    std::thread([=] {
      std::this_thread::sleep_for(5ms);
      abort_job(status, nullptr, nullptr, 0);
    }).detach();
  }
  const double deadline = seconds_now() + 1.5;
  while (!launcher_is_ending_job && seconds_now() < deadline) std::this_thread::sleep_for(1ms);
  // The launcher sends SIGCONT, SIGTERM and SIGKILL, with a pause of a second between each two.
  // A rank's exit cuts a pause short, so the ranks of a host leave in two waves.
  std::this_thread::sleep_for(first_on_host ? 40ms : 10ms);
}

}  // namespace starling
