#include <starling/work_queue.hpp>

#include <chrono>
#include <list>
#include <map>

#include "cluster/timeline.hpp"
#include "transport.hpp"

namespace starling {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int tasks_per_rank = 2;                      // one in hand and one on its way
constexpr Index most_bytes_leaving = Index{16} << 20;  // rank 0 packs no more beyond this
constexpr Index no_more_work = -1;

/// A task with its packed bytes, or with its result.
struct Parcel {
  Task task;
  Bytes bytes;
};

/// Where a rank's computing thread and its background thread leave parcels for each other.
class Desk {
 public:
  void put_task(Parcel parcel) { put(tasks_, std::move(parcel)); }

  /// The computing thread's whole part.
  void work_through(const WorkQueue& queue) {
    for (Parcel next = take_task(); next.task.item != no_more_work; next = take_task()) {
      const Clock::time_point started = Clock::now();
      Bytes result = queue.work(next.task, std::move(next.bytes));
      last_task_took_ = Clock::now() - started;
      put(results_, {next.task, std::move(result)});
    }
  }

  /// Waits a moment for a result. Messages move only while this thread is awake, but each waking
  /// costs the computation time. A few times a task is enough to have the next one there.
  std::optional<Parcel> take_result(bool is_sending) {
    std::unique_lock lock(mutex_);
    const Clock::duration rest =
        idle_since_ ? (Clock::now() - *idle_since_) / 8 : last_task_took_.load() / 3;
    changed_.wait_for(lock, std::clamp<Clock::duration>(rest, 50us, is_sending ? 250us : 3ms),
                      [&] { return !results_.empty(); });
    return results_.empty() ? std::nullopt : std::optional(pop(results_));
  }

  /// Sends the computing thread home, with or without its remaining tasks.
  void close() {
    const std::scoped_lock lock(mutex_);
    tasks_.push_front({{no_more_work}, {}});
    changed_.notify_all();
  }

 private:
  static Parcel pop(std::deque<Parcel>& parcels) {
    Parcel first = std::move(parcels.front());
    parcels.pop_front();
    return first;
  }

  void put(std::deque<Parcel>& parcels, Parcel parcel) {
    std::unique_lock lock(mutex_);
    parcels.push_back(std::move(parcel));
    lock.unlock();  // or the other thread would wake only to wait for the lock
    changed_.notify_all();
  }

  Parcel take_task() {
    const PhaseScope phase(Phase::wait);
    std::unique_lock lock(mutex_);
    idle_since_ = Clock::now();
    changed_.wait(lock, [&] { return !tasks_.empty(); });
    idle_since_.reset();
    return pop(tasks_);
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Parcel> tasks_;
  std::deque<Parcel> results_;
  std::optional<Clock::time_point> idle_since_;
  std::atomic<Clock::duration> last_task_took_{1ms};
};

/// Parcels between ranks. Sending never waits, so two ranks cannot wait for each other.
class Post {
 public:
  explicit Post(Transport& transport) : transport_(transport) {}

  void send(Parcel parcel, int to, Channel channel) {
    Leaving& leaving = leaving_.emplace_back();
    leaving.label = {parcel.task.item, parcel.task.continues ? 1 : 0, std::ssize(parcel.bytes)};
    leaving.bytes = std::move(parcel.bytes);
    transport_.start_send(std::as_bytes(std::span(leaving.label)), to, channel, leaving.requests);
    transport_.start_send(leaving.bytes, to, channel, leaving.requests);
  }

  std::optional<int> next_sender(Channel channel) { return transport_.next_sender(channel); }

  Parcel receive(int from, Channel channel) {
    Label label{};
    receive_bytes(std::as_writable_bytes(std::span(label)), from, channel);
    Parcel parcel{{label[0], label[1] != 0}, Bytes(narrow<std::size_t>(label[2]))};
    receive_bytes(parcel.bytes, from, channel);
    return parcel;
  }

  /// Moves the transfers along, and returns the bytes that have yet to leave.
  Index progress() {
    transport_.poll();
    leaving_.remove_if([&](Leaving& leaving) { return transport_.finished(leaving.requests); });
    Index bytes = 0;
    for (const Leaving& leaving : leaving_) bytes += Index{sizeof(Label)} + leaving.label[2];
    return bytes;
  }

  void flush() {
    for (Leaving& leaving : leaving_) transport_.wait(leaving.requests);
  }

 private:
  using Label = std::array<Index, 3>;  // the item, whether it continues, and the length
  struct Leaving {
    Label label{};
    Bytes bytes;
    Transport::Requests requests;
  };

  void receive_bytes(std::span<std::byte> bytes, int from, Channel channel) {
    Transport::Requests requests;
    transport_.start_receive(bytes, from, channel, requests);
    transport_.wait(requests);
  }

  Transport& transport_;
  std::list<Leaving> leaving_;
};

/// Decides which rank gets which item: guided self-scheduling, in runs.
class Dealer {
 public:
  Dealer(const WorkQueue& queue, int ranks)
      : queue_(queue),
        window_(queue.window > 0 ? queue.window : 3 * queue.longest_run * ranks),
        hands_(ranks) {}

  /// The next task and its rank, if a rank has room for one. The least busy rank comes first.
  std::optional<std::pair<Task, int>> deal(Index collected) {
    const bool may_start_run = dealt_ < queue_.items && dealt_ < collected + window_;
    const auto load = [&](const Hand& hand) {
      return may_start_run || !hand.run.empty() ? hand.tasks : tasks_per_rank;
    };
    const auto hand = std::ranges::min_element(hands_, {}, load);
    if (load(*hand) == tasks_per_rank) return std::nullopt;
    bool continues = true;
    if (hand->run.empty()) {
      const Index fair = (queue_.items - dealt_) / (2 * std::ssize(hands_));
      continues = dealt_ > 0 && hand->run.end == dealt_;
      hand->run = {dealt_, dealt_ + std::clamp<Index>(fair, 1, queue_.longest_run)};
      dealt_ = hand->run.end;
    }
    ++hand->tasks;
    return std::pair{Task{hand->run.begin++, continues}, static_cast<int>(hand - hands_.begin())};
  }

  void note_result(int rank) { --hands_[rank].tasks; }

 private:
  struct Hand {
    Range run;  // what is left of it
    int tasks = 0;
  };

  const WorkQueue& queue_;
  Index window_;
  std::vector<Hand> hands_;
  Index dealt_ = 0;
};

Bytes pack(const WorkQueue& queue, Task task, int rank) {
  return queue.pack ? queue.pack(task, rank) : Bytes{};
}

void lead(const WorkQueue& queue, int ranks, Desk& desk, Post& post) {
  Dealer dealer(queue, ranks);
  std::map<Index, Bytes> early_results;
  for (Index collected = 0; collected < queue.items;) {
    while (post.progress() < most_bytes_leaving) {
      const auto dealt = dealer.deal(collected);
      if (!dealt) break;
      const auto [task, rank] = *dealt;
      Parcel parcel{task, pack(queue, task, rank)};
      rank == 0 ? desk.put_task(std::move(parcel))
                : post.send(std::move(parcel), rank, Channel::task);
    }
    const std::optional<int> sender = post.next_sender(Channel::result);
    if (auto result = sender ? post.receive(*sender, Channel::result)
                             : desk.take_result(post.progress() > 0)) {
      dealer.note_result(sender.value_or(0));
      early_results.emplace(result->task.item, std::move(result->bytes));
    }
    while (auto next = early_results.extract(collected)) {
      queue.collect(collected++, std::move(next.mapped()));
    }
  }
  for (int rank = 1; rank < ranks; ++rank) post.send({{no_more_work}, {}}, rank, Channel::task);
}

void follow(Desk& desk, Post& post) {
  while (true) {
    if (post.next_sender(Channel::task)) {
      Parcel parcel = post.receive(0, Channel::task);
      if (parcel.task.item == no_more_work) return;
      desk.put_task(std::move(parcel));
    } else if (auto result = desk.take_result(post.progress() > 0)) {
      post.send(std::move(*result), 0, Channel::result);
    }
  }
}

void work_alone(const WorkQueue& queue) {
  for (Task task; task.item < queue.items; task = {task.item + 1, true}) {
    Bytes packed;
    {
      const PhaseScope phase(Phase::read);
      packed = pack(queue, task, 0);
    }
    Bytes result = queue.work(task, std::move(packed));
    const PhaseScope phase(Phase::write);
    queue.collect(task.item, std::move(result));
  }
}

}  // namespace

void share_work(const World& world, const WorkQueue& queue) {
  Transport& transport = world.transport();
  if (world.size() != transport.size() || world.rank() != transport.rank()) {
    throw Error("work is shared among all the ranks of a job, not a subset");
  }
  if (queue.longest_run < 1 || !queue.work || (world.is_root() && !queue.collect)) {
    throw Error("a work queue needs `work`, `collect` and a longest run of 1 or more");
  }
  if (world.size() == 1) return work_alone(queue);

  Desk desk;
  Post post(transport);
  const auto run_post = [&] {
    try {
      world.is_root() ? lead(queue, world.size(), desk, post) : follow(desk, post);
    } catch (...) {
      desk.close();
      throw;
    }
    desk.close();
    post.flush();
  };
  world.overlap(run_post, [&] { desk.work_through(queue); });
}

}  // namespace starling
