#pragma once

#include <mpi.h>

#include <atomic>
#include <deque>
#include <optional>

#include "background_thread.hpp"
#include "cluster/session.hpp"

namespace starling {

/// Messages on one channel never meet those on another.
enum class Channel { world, task, result, failure };

/// Unwinds a rank once the job's failure has been reported. It is no std::exception, so that an
/// app's handlers let it pass.
struct JobStopped {
  int status;
};

/// This rank's place among the ranks of its host.
struct Host {
  int rank = 0;
  int ranks = 1;
};

/// Bytes between ranks: the layer that calls MPI. It uses only non-blocking messages, and every
/// wait also listens for the failure of another rank.
class Transport {
 public:
  using Requests = std::vector<MPI_Request>;

  explicit Transport(ErrorPrinter print_error);
  /// Not left to the destructor, because a rank that unwinds alone would hang in it.
  void finalize() const;

  int rank() const { return rank_; }
  int size() const { return size_; }
  Host host() const { return host_; }

  /// Both ends must give the same length, and an empty message is not sent at all.
  void start_send(std::span<const std::byte> bytes, int to, Channel channel, Requests& requests);
  void start_receive(std::span<std::byte> bytes, int from, Channel channel, Requests& requests);
  static bool finished(Requests& requests);
  void wait(Requests& requests);
  /// A rank whose message on `channel` is waiting to be received.
  static std::optional<int> next_sender(Channel channel);

  void overlap(const std::function<void()>& communicate, const std::function<void()>& compute);
  void poll();

  /// Runs `body`, and turns its exception into the failure of the whole job. MPI is not entered
  /// again afterwards, so buffers declared outside `body` may have transfers pending.
  void guard(const std::function<void()>& body);

 private:
  struct Failure {
    std::int32_t status = 1;
    std::string message;
  };

  [[noreturn]] void stop(const Failure& failure);
  std::optional<Failure> receive_failure() const;
  void send_failure(const Failure& failure, Range ranks) const;
  bool in_background() const { return background_ && background_->is_current(); }

  ErrorPrinter print_error_;
  bool uses_mpi_ = under_launcher();
  int rank_ = 0;
  int size_ = 1;
  Host host_;
  std::deque<Bytes> sent_to_self_;
  std::deque<std::span<std::byte>> awaited_from_self_;
  std::optional<BackgroundThread> background_;
  std::atomic<bool> overlapping_ = false;
  std::atomic<int> stop_status_ = 0;
};

}  // namespace starling
