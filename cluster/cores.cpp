#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>

#include "cluster/session.hpp"
#include "transport.hpp"

namespace starling {
namespace {

std::vector<int> cores_of(pid_t process) {
  cpu_set_t set;
  std::vector<int> cores;
  if (sched_getaffinity(process, sizeof set, &set) != 0) return cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &set)) cores.push_back(core);
  }
  return cores;
}

void bind_to(std::span<const int> cores) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int core : cores) CPU_SET(core, &set);
  sched_setaffinity(0, sizeof set, &set);
}

bool is_set(const char* variable) {
  return std::getenv(variable) != nullptr;
}

bool user_chose_binding() {
  return is_set("OMPI_MCA_hwloc_base_binding_policy") || is_set("OMPI_MCA_hwloc_base_cpu_set") ||
         is_set("OMPI_MCA_hwloc_base_cpu_list") || is_set("OMPI_MCA_orte_rankfile") ||
         is_set("OMP_PROC_BIND") || is_set("OMP_PLACES");
}

}  // namespace

int take_cores(const World& world, int requested) {
  if (requested == 0 && is_set("OMP_NUM_THREADS")) requested = omp_get_max_threads();
  std::vector<int> cores = cores_of(0);
  const std::vector<int> launcher_cores = under_launcher() ? cores_of(getppid()) : cores;
  // Left to itself, Open MPI binds a rank to one core, which all its threads would then share.
  const bool undo_binding = is_set("OMPI_MCA_orte_bound_at_launch") && !user_chose_binding();
  if (undo_binding && !launcher_cores.empty()) cores = launcher_cores;

  const Host host = world.transport().host();
  const bool shared = cores.size() >= launcher_cores.size();
  const Range share =
      shared ? Partition(std::ssize(cores), host.ranks)[host.rank] : Range{0, std::ssize(cores)};
  const int threads = requested > 0 ? requested : std::max(1, narrow<int>(share.size()));
  if (!user_chose_binding()) {
    const bool fits = host.ranks <= std::ssize(cores) && threads <= share.size();
    if (fits) cores = std::vector(cores.data() + share.begin, cores.data() + share.end);
    bind_to(cores);
  }
  omp_set_dynamic(0);
  omp_set_num_threads(threads);
  return threads;
}

}  // namespace starling
