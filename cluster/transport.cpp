#include "transport.hpp"

#include <fmt/core.h>

#include <chrono>
#include <cstdlib>

#include "cluster/timeline.hpp"
#include "core/bytes.hpp"

namespace starling {
namespace {

using namespace std::chrono_literals;

// MPI counts in `int`, so longer messages go in pieces.
constexpr std::size_t longest_piece = std::size_t{1} << 30;
constexpr std::size_t longest_failure_message = 2000;  // within every MPI's eager limit

/// Paces a loop that polls MPI. The main thread spins at first, because most waits are short. The
/// background thread shares its core with the computation, so it soon sleeps.
class Patience {
 public:
  explicit Patience(bool background) : spin_until_(seconds_now() + (background ? 20e-6 : 10e-3)) {}

  void pause() const {
    if (seconds_now() < spin_until_) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(50us);
    }
  }

 private:
  double spin_until_;
};

template <class Byte, class Start>
void start_pieces(std::span<Byte> bytes, Transport::Requests& requests, Start start) {
  for (std::size_t begin = 0; begin < bytes.size(); begin += longest_piece) {
    const auto count = static_cast<int>(std::min(longest_piece, bytes.size() - begin));
    start(bytes.data() + begin, count, &requests.emplace_back());
  }
}

}  // namespace

Transport::Transport(ErrorPrinter print_error) : print_error_(std::move(print_error)) {
  if (!uses_mpi_) return;
  // Spares Open MPI a search for fabrics that boards and laptops lack. The user's choice stands.
  setenv("OMPI_MCA_pml", "ob1", 0);
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &host);
  MPI_Comm_rank(host, &host_.rank);
  MPI_Comm_size(host, &host_.ranks);
  MPI_Comm_free(&host);
}

void Transport::finalize() const {
  if (uses_mpi_) MPI_Finalize();
}

void Transport::start_send(std::span<const std::byte> bytes, int to, Channel channel,
                           Requests& requests) {
  if (stop_status_ != 0) throw JobStopped{stop_status_};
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
  if (stop_status_ != 0) throw JobStopped{stop_status_};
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
  for (const Patience patience(in_background()); !finished(requests); patience.pause()) poll();
}

std::optional<int> Transport::next_sender(Channel channel) {
  int waiting = 0;
  MPI_Status status;
  MPI_Iprobe(MPI_ANY_SOURCE, static_cast<int>(channel), MPI_COMM_WORLD, &waiting, &status);
  return waiting != 0 ? std::optional(status.MPI_SOURCE) : std::nullopt;
}

void Transport::overlap(const std::function<void()>& communicate,
                        const std::function<void()>& compute) {
  if (overlapping_.exchange(true)) throw Error("calls of World::overlap cannot nest");
  if (!background_) background_.emplace();
  std::future<void> communicated = background_->start([&] { guard(communicate); });
  std::exception_ptr failure;
  try {
    compute();
  } catch (...) {
    failure = std::current_exception();
  }
  const PhaseScope phase(Phase::wait);
  communicated.wait();
  overlapping_ = false;
  communicated.get();
  if (failure) std::rethrow_exception(failure);
}

void Transport::poll() {
  if (stop_status_ != 0) throw JobStopped{stop_status_};
  if (size_ == 1 || (overlapping_ && !in_background())) return;
  const std::optional<Failure> failure = receive_failure();
  if (!failure) return;
  if (rank_ == 0) stop(*failure);
  stop_status_ = failure->status;
  throw JobStopped{stop_status_};
}

void Transport::guard(const std::function<void()>& body) {
  try {
    body();
  } catch (const InputError& error) {
    stop({2, error.what()});
  } catch (const std::bad_alloc&) {
    stop({1, fmt::format("rank {} ran out of memory; use more nodes or a smaller problem", rank_)});
  } catch (const std::exception& error) {
    stop({1, error.what()});
  }
}

// A rank tells rank 0 of its failure. Rank 0 prints the first failure it learns of and tells all.
void Transport::stop(const Failure& failure) {
  if (stop_status_ != 0) throw JobStopped{stop_status_};
  std::optional<Failure> verdict;
  if (rank_ != 0) {
    send_failure(failure, {0, 1});
    // Should rank 0 not answer, the ranks give up one after another, and the launcher ends the
    // rest when the first exits.
    const double deadline = seconds_now() + 5 + 3 * std::min(rank_ - 1, 8);
    while (!(verdict = receive_failure()) && seconds_now() < deadline) {
      std::this_thread::sleep_for(1ms);
    }
  }
  if (!verdict) print_error_(failure.message);
  if (rank_ == 0) send_failure({failure.status, ""}, {1, size_});
  stop_status_ = verdict.value_or(failure).status;
  throw JobStopped{stop_status_};
}

std::optional<Transport::Failure> Transport::receive_failure() const {
  const std::optional<int> from = next_sender(Channel::failure);
  if (!from) return std::nullopt;
  Bytes bytes(longest_failure_message + 64);
  MPI_Recv(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, *from,
           static_cast<int>(Channel::failure), MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  ByteReader reader(bytes);
  return Failure{reader.get<std::int32_t>(), reader.get_string()};
}

void Transport::send_failure(const Failure& failure, Range ranks) const {
  ByteWriter writer;
  writer.put(failure.status);
  writer.put_all(failure.message.substr(0, longest_failure_message));
  static Bytes bytes;  // outlives a send that is given up on
  bytes = writer.take();
  Requests requests;
  for (auto to = static_cast<int>(ranks.begin); to < ranks.end; ++to) {
    MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, to,
              static_cast<int>(Channel::failure), MPI_COMM_WORLD, &requests.emplace_back());
  }
  const double deadline = seconds_now() + 1;
  while (!finished(requests) && seconds_now() < deadline) std::this_thread::sleep_for(1ms);
}

}  // namespace starling
