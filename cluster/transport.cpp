#include "transport.hpp"

#include <chrono>

#include "cluster/launcher.hpp"
#include "cluster/timeline.hpp"

namespace starling {
namespace {

using namespace std::chrono_literals;

// MPI counts in `int`, so longer messages go in pieces.
constexpr std::size_t longest_piece = std::size_t{1} << 30;

/// Paces a loop that polls MPI, `waited` seconds into it. Most waits are short, so a thread spins
/// at first, unless it takes that time from a computation.
void pause_after(double waited) {
  if (BackgroundThread::is_beside_computation()) {
    // It does not yield, which would hand the core over for a whole time slice.
    if (waited > 10e-6) BackgroundThread::rest(50us);
  } else if (waited < 10e-3) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(waited < 0.1 ? 50us : 200us);
  }
}

template <class Byte, class Start>
void start_pieces(std::span<Byte> bytes, Transport::Requests& requests, Start start) {
  for (std::size_t begin = 0; begin < bytes.size(); begin += longest_piece) {
    const auto count = static_cast<int>(std::min(longest_piece, bytes.size() - begin));
    start(bytes.data() + begin, count, &requests.emplace_back());
  }
}

Host find_host(int rank) {
  Host host{.first = rank};
  MPI_Comm neighbours = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &neighbours);
  MPI_Comm_rank(neighbours, &host.rank);
  MPI_Comm_size(neighbours, &host.ranks);
  MPI_Bcast(&host.first, 1, MPI_INT, 0, neighbours);
  MPI_Comm_free(&neighbours);
  return host;
}

}  // namespace

Transport::Transport(ErrorPrinter print_error) : print_error_(std::move(print_error)) {
  if (!uses_mpi_) return;
  choose_mpi_defaults();
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  hasten_launcher_socket();
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  host_ = find_host(rank_);
  if (size_ > 1) watchdog_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
}

int Transport::finish() {
  watchdog_ = {};
  if (uses_mpi_ && stop_status_ == 0) MPI_Finalize();
  if (uses_mpi_ && stop_status_ != 0) leave_failed_job(stop_status_, rank_ == 0, host_.rank == 0);
  return stop_status_;
}

std::unique_lock<std::mutex> Transport::enter() {
  std::unique_lock turn(mpi_);
  if (stop_status_ != 0) throw JobStopped{};
  return turn;
}

void Transport::start_send(std::span<const std::byte> bytes, int to, Channel channel,
                           Requests& requests) {
  const auto turn = enter();
  if (to != rank_) {
    start_pieces(bytes, requests, [&](const std::byte* data, int count, MPI_Request* request) {
      MPI_Isend(data, count, MPI_BYTE, to, static_cast<int>(channel), MPI_COMM_WORLD, request);
    });
  } else if (!bytes.empty()) {
    sent_to_self_.emplace_back(bytes.begin(), bytes.end());
  }
}

void Transport::start_receive(std::span<std::byte> bytes, int from, Channel channel,
                              Requests& requests) {
  const auto turn = enter();
  if (from != rank_) {
    start_pieces(bytes, requests, [&](std::byte* data, int count, MPI_Request* request) {
      MPI_Irecv(data, count, MPI_BYTE, from, static_cast<int>(channel), MPI_COMM_WORLD, request);
    });
  } else if (!bytes.empty()) {
    awaited_from_self_.push_back(bytes);
  }
}

bool Transport::finished(Requests& requests) {
  if (requests.empty()) return true;
  const auto turn = enter();
  int done = 0;
  MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
  return done != 0;
}

void Transport::wait(Requests& requests) {
  for (; !awaited_from_self_.empty(); awaited_from_self_.pop_front(), sent_to_self_.pop_front()) {
    if (sent_to_self_.empty() || sent_to_self_[0].size() != awaited_from_self_[0].size()) {
      stop({1, "a rank waits for a message that it has not sent itself"});
    }
    std::ranges::copy(sent_to_self_[0], awaited_from_self_[0].begin());
  }
  const double started = seconds_now();
  while (!finished(requests)) {
    poll();  // This too moves the transfers along.
    if (finished(requests)) return;
    pause_after(seconds_now() - started);
  }
}

std::optional<int> Transport::next_sender(Channel channel) {
  const auto turn = enter();
  return probe(channel);
}

std::optional<int> Transport::probe(Channel channel) {
  int waiting = 0;
  MPI_Status status;
  // One probe may only fetch the message, which the next then finds.
  for (int tries = 0; tries < 2 && waiting == 0; ++tries) {
    MPI_Iprobe(MPI_ANY_SOURCE, static_cast<int>(channel), MPI_COMM_WORLD, &waiting, &status);
  }
  return waiting != 0 ? std::optional(status.MPI_SOURCE) : std::nullopt;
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
