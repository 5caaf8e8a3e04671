#include "launch/attempt.hpp"

#include <fmt/core.h>

#include <csignal>
#include <cstring>
#include <set>

#include "cluster/session.hpp"

namespace starling::launch {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();
constexpr double seconds_to_start = 30;
constexpr double seconds_to_save = 300;
constexpr double seconds_for_last_words = 1;
constexpr int bad_input = 2;

bool is_crash(int signal) {
  return signal == SIGSEGV || signal == SIGABRT || signal == SIGFPE || signal == SIGILL ||
         signal == SIGBUS;
}

/// Follows the events of one run until its outcome is known.
class Attempt {
 public:
  Attempt(Crew& crew, const std::vector<Member>& members, const Program& program)
      : crew_(crew), members_(members), program_(program), began_(crew.now()) {
    for (const Member& member : members) ranks_ += member.seat.ranks;
  }

  Outcome run(double time_limit, const Watcher& watcher) {
    start();
    while (!outcome_) {
      const std::optional<Event> event = crew_.next();
      if (event) note(*event);
      if (!outcome_) judge();
      if (!outcome_ && watcher) grant(watcher(event));
      if (!outcome_ && crew_.now() - began_ > time_limit) fault("it did not finish in time");
    }
    // The head goes first, or its mpirun would complain about the others.
    stop({members_.begin(), members_.begin() + 1});
    stop({members_.begin() + 1, members_.end()});
    if (signal_ != 0 && (!outcome_->fault.empty() || outcome_->was_stopped))
      outcome_ = {128 + signal_};
    outcome_->signal = signal_;
    return *outcome_;
  }

 private:
  void start() {
    std::vector<Seat> seats;
    seats.reserve(members_.size());
    for (const Member& member : members_) seats.push_back(member.seat);
    if (seats.size() == 1) seats[0].interface = {};
    const Spawn command =
        launcher_command(program_.mpi, {seats, crew_.head().identity->folder, crew_.patience()});
    crew_.head().send(message(Verb::tell, Environment{{left_out_variable, describe_left_out()}}));
    crew_.head().send(message(Verb::run, command.environment, command.words));
  }

  std::string describe_left_out() const {
    std::string text = "\n";
    for (const Node* node : crew_.left_out()) {
      text += fmt::format("{}\t{}\n", node->name(), node->trouble->problem);
    }
    return text;
  }

  void note(const Event& event) {
    ByteReader reader = event.message.reader();
    if (event.node == nullptr) return interrupt(reader.get<std::int32_t>());
    if (std::ranges::count(members_, event.node, &Member::node) == 0) return;
    Node& node = *event.node;
    switch (event.message.verb) {
      case Verb::relay:
        return relay(reader);
      case Verb::started:
        if (reader.get<std::int32_t>() == 0 && !node.is_head) {
          throw Error("MPI put rank 0 on " + node.name() + "; remove your own mapping settings");
        }
        ++started_[&node];
        return;
      case Verb::ended:
        return rank_ended(node, reader);
      case Verb::vanished:
        if (vanished_ == nullptr) vanished_ = &node;
        return suspect();
      case Verb::exited:
        return launcher_exited(node, reader.get<std::int32_t>());
      case Verb::stuck:
        return fault(fmt::format("on {}, {}", node.name(), reader.get_string()), &node);
      case Verb::lost:
        lost_.insert(&node);
        return fault(fmt::format("lost {}: {}", node.name(), reader.get_string()));
      default:
        return;
    }
  }

  /// An app takes SIGCONT for a request to save, and it does no harm at any other time.
  void grant(Wish wish) {
    if (signal_ != 0 || ended_ > 0 || suspected_at_ != never) return;
    if (wish == Wish::save) crew_.head().send(message(Verb::signal, SIGCONT, 1));
    if (wish == Wish::stop) outcome_ = {.was_stopped = true};
  }

  void relay(ByteReader reader) {
    const std::string host = reader.get_string();
    const auto member =
        std::ranges::find(members_, host, [](auto& each) { return each.seat.host(); });
    if (member == members_.end()) throw Error("MPI asked for a host outside the job: " + host);
    // Unlike dash, bash leaves the signals blocked that the warden blocks.
    member->node->send(message(Verb::run, Environment{}, Words{"bash", "-c", reader.get_string()}));
  }

  void rank_ended(Node& node, ByteReader reader) {
    const auto rank = reader.get<std::int32_t>();
    const auto ending = reader.get<std::int32_t>();
    ++ended_;
    if (ending == -SIGINT && has_handed_on_interrupt_) {
      outcome_ = {128 + SIGINT};
    } else if (ending == -SIGTERM && !program_.is_starling && signal_ == 0) {
      suspect();  // It may be Open MPI 5 that ends the ranks, after one has called MPI_Abort.
    } else if (ending < 0 && ending != -SIGPIPE && signal_ == 0) {
      fault(fmt::format("rank {} on {} died ({})", rank, node.name(), strsignal(-ending)), &node);
      outcome_->status = exit_status(ending);
      outcome_->crashed = is_crash(-ending);
    } else if (program_.is_starling && rank == 0 &&
               (ending == 0 || ending == bad_input || signal_ != 0)) {
      outcome_ = {exit_status(ending)};  // it has written all and said all
    } else if (ending != 0) {
      if (!failure_) failure_ = exit_status(ending);
      if (signal_ == 0) suspect();
    }
  }

  void launcher_exited(Node& node, int ending) {
    if (node.is_head) {
      launcher_ending_ = ending;
      if (ending != 0 || ended_ < ranks_) suspect();
      return;
    }
    const auto member = std::ranges::find(members_, &node, &Member::node);
    crew_.head().send(message(Verb::exited, member->seat.host()));
    if (ending != 0 && ended_ < ranks_) {
      if (broken_ == nullptr) broken_ = &node;
      daemon_was_killed_ |= ending < 0 || ending > 128;
      suspect();
    }
  }

  void interrupt(int signal) {
    if (signal == SIGINT && program_.converses && signal_ == 0 && started() == ranks_) {
      has_handed_on_interrupt_ = true;
      return crew_.head().send(message(Verb::signal, signal, 1));
    }
    // `timeout` and some shells deliver one request twice.
    if (signal_ != 0 && crew_.now() - interrupted_at_ < 0.5) return;
    const bool is_urgent = signal_ != 0 || started() < ranks_;
    signal_ = signal;
    interrupted_at_ = crew_.now();
    if (is_urgent) return fault("interrupted");
    for (const Member& member : members_) {
      member.node->send(message(Verb::signal, signal, saves_on_signal() ? 1 : 0));
    }
  }

  /// A failure may be the echo of a node's loss, so the verdict waits until all have answered.
  void suspect() {
    if (suspected_at_ != never) return;
    suspected_at_ = crew_.now();
    roll_ = crew_.call_roll();
  }

  void judge() {
    const double now = crew_.now();
    if (ended_ == ranks_ && launcher_ending_ == 0) {
      outcome_ = {failure_.value_or(0)};
    } else if (signal_ != 0 && (ended_ == ranks_ || now - interrupted_at_ > save_limit())) {
      outcome_ = {ended_ == ranks_ ? failure_.value_or(0) : 128 + signal_};
    } else if (suspected_at_ != never) {
      const auto has_answered = [&](const Member& member) {
        return member.node->last_beat >= roll_;
      };
      // The other nodes' last output has to pass through the launcher.
      const bool all_said = ended_ == ranks_ && (program_.is_starling || members_.size() == 1);
      const bool waited = all_said || now - suspected_at_ > seconds_for_last_words;
      if (waited && std::ranges::all_of(members_, has_answered)) explain_failure();
    } else if (started() < ranks_ &&
               now - began_ > std::max(seconds_to_start, 3 * crew_.patience())) {
      const auto late = std::ranges::find_if(members_.rbegin(), members_.rend(), [&](auto& member) {
        return started_[member.node] < member.seat.ranks;
      });
      fault("MPI did not start; `starling doctor` may say why",
            members_.size() == 2 ? late->node : nullptr);
      outcome_->crashed = true;
    }
  }

  /// Every node answers, and no rank has been seen to be killed.
  void explain_failure() {
    // MPICH gives a killed process's signal as its status, and Open MPI adds 128.
    const int status = exit_status(launcher_ending_.value_or(-SIGKILL));
    const bool looks_killed = status > 128 || status == SIGKILL || status == SIGTERM;
    const bool aborted = !program_.is_starling && !looks_killed && !daemon_was_killed_;
    if (broken_ != nullptr && started_[broken_] == 0) {
      std::fputs(broken_->take_complaints().c_str(), stderr);
      fault("MPI did not start on " + broken_->name(), broken_);
    } else if (failure_ &&
               (failure_ == bad_input || (vanished_ == nullptr && broken_ == nullptr))) {
      outcome_ = {*failure_};
    } else if (started() < ranks_ && vanished_ == nullptr) {
      fault("MPI did not start; `starling doctor` may say why");
      outcome_->crashed = true;
    } else if (aborted) {
      outcome_ = {failure_.value_or(status)};
    } else if (Node* culprit = daemon_was_killed_ ? broken_ : vanished_) {
      fault("the job's processes were killed on " + culprit->name());
    } else {
      fault("mpirun gave up the job");
    }
  }

  void fault(std::string what, Node* culprit = nullptr) {
    outcome_ = {.status = 1, .fault = std::move(what), .culprit = culprit};
  }

  void stop(std::span<const Member> members) {
    std::set<const Node*> awaited;
    for (const Member& member : members) {
      if (lost_.contains(member.node)) continue;
      member.node->send(message(Verb::stop));
      awaited.insert(member.node);
    }
    while (!awaited.empty()) {
      const std::optional<Event> event = crew_.next();
      if (!event) continue;
      const Verb verb = event->message.verb;
      if (verb == Verb::lost) lost_.insert(event->node);
      if (verb == Verb::lost || verb == Verb::stopped) awaited.erase(event->node);
      if (verb == Verb::interrupted) signal_ = event->message.reader().get<std::int32_t>();
    }
  }

  int started() const {
    int count = 0;
    for (const auto& [node, ranks] : started_) count += ranks;
    return count;
  }

  bool saves_on_signal() const {
    return program_.is_starling || program_.converses ||
           (program_.is_app && program_.has_option("--checkpoint"));
  }
  /// Another program may well ignore the signal.
  double save_limit() const { return saves_on_signal() ? seconds_to_save : crew_.patience(); }

  Crew& crew_;
  const std::vector<Member>& members_;
  const Program& program_;
  double began_;
  int ranks_ = 0;

  std::map<const Node*, int> started_;
  int ended_ = 0;
  std::optional<int> failure_;  ///< The first status other than 0 with which a rank exited.
  std::optional<int> launcher_ending_;
  Node* vanished_ = nullptr;  ///< The first node on which a keeper was killed.
  Node* broken_ = nullptr;    ///< The first whose MPI daemon failed.
  bool daemon_was_killed_ = false;
  std::set<const Node*> lost_;

  double suspected_at_ = never;
  int roll_ = 0;
  int signal_ = 0;
  bool has_handed_on_interrupt_ = false;  ///< To an app that decides for itself whether to end.
  double interrupted_at_ = never;
  std::optional<Outcome> outcome_;
};

}  // namespace

Outcome run_attempt(Crew& crew, const std::vector<Member>& members, const Program& program,
                    double time_limit, const Watcher& watcher) {
  return Attempt(crew, members, program).run(time_limit, watcher);
}

}  // namespace starling::launch
