#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "cluster/launcher.hpp"
#include "cluster/session.hpp"
#include "core/container.hpp"
#include "transport.hpp"

namespace starling {
namespace {

/// The cores that this rank may use. Set before any constructor runs, so it must not have one.
cpu_set_t granted;

bool is_set(const char* variable) {
  return std::getenv(variable) != nullptr;
}

int number_in(const char* variable, const char* other_variable) {
  const char* text = std::getenv(is_set(variable) ? variable : other_variable);
  return text != nullptr ? static_cast<int>(std::strtol(text, nullptr, 10)) : 0;
}

bool user_told_mpirun_how_to_bind() {
  constexpr std::array choices{"OMPI_MCA_hwloc_base_binding_policy",
                               "OMPI_MCA_hwloc_base_bind_to_core",
                               "OMPI_MCA_hwloc_base_bind_to_socket",
                               "OMPI_MCA_hwloc_base_cpu_set",
                               "OMPI_MCA_hwloc_base_cpu_list",
                               "OMPI_MCA_rmaps_base_cpus_per_rank",
                               "OMPI_MCA_orte_rankfile",
                               "OMPI_MCA_rmaps_rank_file_path"};
  const char* mapping = std::getenv("OMPI_MCA_rmaps_base_mapping_policy");
  return std::ranges::any_of(choices, is_set) ||
         (mapping != nullptr && strcasestr(mapping, "pe=") != nullptr);
}

/// The `place`th of `sharers` even shares of the granted cores. It may be empty.
cpu_set_t share_of_cores(int place, int sharers) {
  cpu_set_t share;
  CPU_ZERO(&share);
  const int cores = CPU_COUNT(&granted);
  for (int core = 0, seen = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &granted) && seen++ * sharers / cores == place) CPU_SET(core, &share);
  }
  return share;
}

void bind_to(const cpu_set_t& cores) {
  sched_setaffinity(0, sizeof cores, &cores);
}

// libgomp counts the cores once, as it is loaded, and its idle threads spin only if that count
// covers them. Too low a count slows every parallel region, and too high a count makes ranks spin
// on each other's cores. So a rank takes its likely share before the libraries start.
void prepare_cores(int /*argc*/, char** /*argv*/, char** environment) {
  environ = environment;
  sched_getaffinity(0, sizeof granted, &granted);
  if (!under_launcher()) return;
  const std::optional<Launcher> launcher = find_launcher();
  cpu_set_t all;
  if (sched_getaffinity(launcher ? launcher->process : getppid(), sizeof all, &all) != 0) return;
  if (user_told_mpirun_how_to_bind()) {
    if (is_set("OMP_PLACES") || is_set("GOMP_CPU_AFFINITY")) return;
  } else if (is_set("OMPI_MCA_orte_bound_at_launch")) {
    // Left to itself, Open MPI binds a rank to one core, which all its threads would then share.
    granted = all;
  }
  const int ranks = number_in("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS");
  const int rank = number_in("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID");
  const int shares = std::min(ranks, CPU_COUNT(&granted));
  if (shares > 0 && CPU_EQUAL(&granted, &all)) bind_to(share_of_cores(rank % shares, shares));
}

[[gnu::used, gnu::section(".preinit_array")]] constexpr auto before_libraries = &prepare_cores;

struct Claim {
  std::int64_t host;
  cpu_set_t cores;
};

}  // namespace

int take_cores(const World& world, int requested) {
  const Host host = world.transport().host();
  const auto claims = world.all_gather(std::array{Claim{host.first, granted}});
  const auto is_rival = [&](const Claim& claim) {
    return claim.host == host.first && CPU_EQUAL(&claim.cores, &granted);
  };
  const auto sharers = static_cast<int>(std::ranges::count_if(claims, is_rival));
  const auto place = std::count_if(claims.begin(), claims.begin() + world.rank(), is_rival);
  const cpu_set_t share = share_of_cores(static_cast<int>(place), sharers);

  int threads = std::max(1, std::min(CPU_COUNT(&share), container_limits().cores / host.ranks));
  if (number_in("OMP_NUM_THREADS", "") > 0) threads = omp_get_max_threads();
  if (requested > 0) threads = requested;
  threads = std::min(threads, omp_get_thread_limit());

  if (omp_get_proc_bind() == omp_proc_bind_false) {
    const bool fits = sharers <= CPU_COUNT(&granted) && threads <= CPU_COUNT(&share);
    bind_to(fits && !user_told_mpirun_how_to_bind() ? share : granted);
  }
  omp_set_dynamic(0);
  omp_set_num_threads(threads);
  return threads;
}

}  // namespace starling
