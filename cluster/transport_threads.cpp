// How a rank's threads start MPI, take turns with it, and wait for it.

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <chrono>

#include <starling/timeline.hpp>

#include "cluster/mpi_library.hpp"
#include "core/build.hpp"
#include "transport.hpp"

namespace starling {
namespace {

using namespace std::chrono_literals;

/// Lets another rank of the host run. But a busy program that shares the core takes a whole time
/// slice at every yield, so after such a loss the thread spins briefly, and then sleeps.
void give_way(double waited) {
  thread_local double shy_until = 0;
  const double before = seconds_now();
  if (before < shy_until) {
    if (waited > 100e-6) std::this_thread::sleep_for(50us);
    return;
  }
  std::this_thread::yield();
  const double after = seconds_now();
  if (after - before > 500e-6) shy_until = after + std::min(30 * (after - before), 0.1);
}

/// Paces a loop that polls MPI, `waited` seconds into it. Most waits are short, so a thread spins
/// at first, unless it takes that time from a computation.
void pause_after(double waited, bool may_doze) {
  if (BackgroundThread::is_beside_computation()) {
    // It does not yield, which would hand the core over for a whole time slice.
    if (waited > 10e-6) BackgroundThread::rest(50us);
  } else if (waited < 10e-3) {
    give_way(waited);
  } else if (may_doze && waited > 0.1) {
    // The head may be waiting for a person. This lengthens a wait by a 500th at most.
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(waited, 5.0) / 500));
  } else {
    std::this_thread::sleep_for(waited < 0.1 ? 50us : 200us);
  }
}

/// The first rank whose program is not rank 0's, if there is one. A host has one program.
std::optional<int> find_other_build(int rank, int size, const Host& host) {
  if (host.ranks == size) return std::nullopt;
  const std::uint64_t own = build_checksum();
  std::uint64_t first = own;
  MPI_Bcast(&first, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
  int other = own == first ? size : rank;
  MPI_Allreduce(MPI_IN_PLACE, &other, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  return other < size ? std::optional(other) : std::nullopt;
}

std::string host_name_of(int rank) {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  MPI_Bcast(name.data(), name.size(), MPI_CHAR, rank, MPI_COMM_WORLD);
  return name.data();
}

}  // namespace

Host find_host(MPI_Comm communicator) {
  Host host;
  MPI_Comm_rank(communicator, &host.first);
  MPI_Comm neighbours = MPI_COMM_NULL;
  MPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, host.first, MPI_INFO_NULL, &neighbours);
  MPI_Comm_rank(neighbours, &host.rank);
  MPI_Comm_size(neighbours, &host.ranks);
  MPI_Bcast(&host.first, 1, MPI_INT, 0, neighbours);
  MPI_Comm_free(&neighbours);
  return host;
}

Transport::Transport(ErrorPrinter print_error, Mpi mpi) : print_error_(std::move(print_error)) {
  if (!uses_mpi_) return;
  const Placement placement = find_placement();
  const int needed = mpi == Mpi::shared ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED;
  int provided = 0;
  int was_started = 0;
  MPI_Initialized(&was_started);
  owns_mpi_ = was_started == 0;
  uses_mpi_ = can_connect_ranks();
  if (uses_mpi_) {
    if (owns_mpi_) choose_mpi_defaults(placement);
    owns_mpi_ ? MPI_Init_thread(nullptr, nullptr, needed, &provided) : MPI_Query_thread(&provided);
    if (mpi == Mpi::shared) MPI_Comm_dup(MPI_COMM_WORLD, &communicator_);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    host_ = find_host(communicator_);
  }
  if (size_ < placement.ranks || (!uses_mpi_ && placement.ranks == 0)) {
    refuse({2, wrong_launcher_message(placement)}, placement.rank);
  } else if (uses_mpi_ && provided < needed) {
    refuse(
        {1, owns_mpi_ ? mpi_version() + " was built without support for threads; use another build"
                      : "MPI was started for fewer threads than Starling needs; leave "
                        "mpi4py.rc.threads and thread_level as they are"},
        rank_);
  } else if (const std::optional<int> other = find_other_build(rank_, size_, host_)) {
    refuse({1, fmt::format("{} has another build of this program than rank 0; install one package, "
                           "or copy one file, on every node",
                           host_name_of(*other))},
           rank_);
  } else {
    start_listening();
  }
}

void Transport::refuse(const Failure& failure, int place) {
  if (place == 0) print_error_(failure.message);
  // A launcher ends all when the first exits, and the first may be late to speak.
  if (place != 0) std::this_thread::sleep_for(size_ > 1 ? 100ms : 2s);
  if (std::exchange(uses_mpi_, false)) finalize_mpi(host_.ranks < size_);
  stop_status_ = failure.status;
}

int Transport::finish() {
  stop_listening();
  // MPI would complain of a message that nobody has received.
  if (uses_mpi_ && stop_status_ == 0 && rank_ == 0) receive_tallies();
  if (uses_mpi_ && stop_status_ == 0 && owns_mpi_) finalize_mpi(host_.ranks < size_);
  if (uses_mpi_ && stop_status_ != 0) leave_failed_job(stop_status_, rank_ == 0, host_.rank == 0);
  return stop_status_;
}

Transport::Turn Transport::enter() {
  std::unique_lock turn(mpi_);
  if (stop_status_ != 0) throw JobStopped{};
  return turn;
}

void Transport::wait_for_others(Requests& requests, bool may_doze) {
  const double started = seconds_now();
  for (bool has_told = false; !finished(requests);) {
    if (seconds_now() - started > 1 && !std::exchange(has_told, true)) send_tally(requests);
    poll();  // This too moves the transfers along.
    if (finished(requests)) return;
    pause_after(seconds_now() - started, may_doze);
  }
}

void Transport::overlap(const std::function<void()>& communicate,
                        const std::function<void()>& compute) {
  if (overlapping_.exchange(true)) throw Error("calls of World::overlap cannot nest");
  // Either side's failure stops the job at once, so that the other side cannot wait for ever.
  const auto run = [this](const std::function<void()>& side) {
    try {
      guard(side);
    } catch (const JobStopped&) {
      // Thrown again once both sides have returned.
    }
  };
  const std::function<void()> task = [&] { run(communicate); };
  if (!background_) background_.emplace();
  background_->start(task);
  run(compute);
  const PhaseScope phase(Phase::wait);
  background_->finish();
  overlapping_ = false;
  if (stop_status_ != 0) throw JobStopped{};
}

}  // namespace starling
