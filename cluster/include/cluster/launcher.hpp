#pragma once

#include <sys/types.h>

#include <optional>

namespace starling {

/// The process of mpirun, or of its daemon on this host, from which this rank descends.
struct Launcher {
  pid_t process = 0;
  bool is_daemon = false;  ///< The user's mpirun is on another host.
};

/// Looks past any wrappers, such as a shell or `time`. It may be called before `main`.
std::optional<Launcher> find_launcher();

/// Sets the MPI library's defaults. What the user has set, in a variable or a file, stands.
void choose_mpi_defaults();

/// Removes a delay from the talk between this rank and its launcher. Call it once MPI has started.
void hasten_launcher_socket();

/// Tells the launcher that the job has failed and has said why, so that it adds no message of its
/// own. Every rank calls it just before it exits with `status`. It returns within seconds.
void leave_failed_job(int status, bool is_root, bool first_on_host);

}  // namespace starling
