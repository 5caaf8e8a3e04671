// Every simulated node has a disk of its own. The ranks in fact read the same files, so the linker
// sends `fstat` here, which makes a file look like a copy to all but rank 0.

#include <simgrid/actor.h>
#include <sys/stat.h>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" int __real_fstat64(int descriptor, struct stat64* status);

extern "C" int __wrap_fstat64(int descriptor, struct stat64* status) {
  const int result = __real_fstat64(descriptor, status);
  // Actors are numbered from 1, in the order of the ranks.
  if (result == 0 && sg_actor_self_get_pid() > 1) status->st_ino = ~status->st_ino;
  return result;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
