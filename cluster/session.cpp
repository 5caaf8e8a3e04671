#include "cluster/session.hpp"

#include <array>
#include <cstdlib>

#include "transport.hpp"

namespace starling {

bool under_launcher() {
  // Open MPI sets the first, MPICH the second, and Slurm one of the last two.
  constexpr std::array marks{"OMPI_COMM_WORLD_SIZE", "PMI_RANK", "PMIX_RANK"};
  return std::ranges::any_of(marks, [](const char* name) { return std::getenv(name) != nullptr; });
}

int run_session(const std::function<void(const World&)>& body, const ErrorPrinter& print_error) {
  Transport transport(print_error);
  try {
    transport.guard([&] {
      const World world(transport);
      body(world);
      // No rank finalises MPI until all are past the point where they can fail.
      world.barrier();
    });
  } catch (const JobStopped& stopped) {
    return stopped.status;
  }
  transport.finalize();
  return 0;
}

}  // namespace starling
