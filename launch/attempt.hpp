#pragma once

#include <functional>
#include <limits>

#include "launch/crew.hpp"
#include "launch/program.hpp"

namespace starling::launch {

/// A node's part in a job.
struct Member {
  Node* node = nullptr;
  Seat seat;
};

/// Gives each of `nodes` its interface and its assignment, and the program if it lacks it. Returns
/// those that are ready, the head first. The others have their `trouble` set.
std::vector<Member> enlist(Crew& crew, const std::vector<Node*>& nodes, const Program& program,
                           const std::string& interface);

/// How one run of a job ended.
struct Outcome {
  int status = 0;
  /// What went wrong, if it was not the program's own decision and so may be worth another try.
  std::string fault;
  Node* culprit = nullptr;   ///< A node that failed the job and still answers.
  bool crashed = false;      ///< The fault looks like a bug in the program.
  int signal = 0;            ///< With which the user interrupted it.
  bool was_stopped = false;  ///< At the wish of its watcher.
};

/// What the watcher of a run wants of it now.
enum class Wish : std::uint8_t { go_on, save, stop };
/// Is shown each event, or none twice a second.
using Watcher = std::function<Wish(const std::optional<Event>&)>;

/// Runs the job once on enlisted members. Nothing of it is left on a node that answers afterwards.
Outcome run_attempt(Crew& crew, const std::vector<Member>& members, const Program& program,
                    double time_limit = std::numeric_limits<double>::infinity(),
                    const Watcher& watcher = {});

}  // namespace starling::launch
