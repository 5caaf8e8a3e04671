#pragma once

#include <list>
#include <map>

#include "launch/attempt.hpp"
#include "runtime/supervision.hpp"

namespace starling::launch {

/// How one run of a job is going, as far as its nodes have told. Times are in seconds since it
/// began.
class Overview {
 public:
  explicit Overview(const std::vector<Member>& members);

  void hear(const Node& node, const RankNews& news, double now);
  void feel(const Node& node, int celsius);

  /// Whether to save, stop and go on with `factor` times as many ranks. It must gain twice what the
  /// last start took, and is reckoned only on the time in which the ranks do not wait for each
  /// other.
  bool pays_to_grow(double factor) const;

  /// The progress bar, and then a line for each node. Nothing before the first news.
  Words lines(const std::list<Node>& nodes, int columns) const;

 private:
  /// Older news count less and less.
  struct Activity {
    PhaseSeconds seconds{};
    double work = 0;
    double heard_at = 0;
    std::optional<int> celsius;
  };

  std::string line_for(const Node& node, double all_work) const;

  std::map<const Node*, Activity> members_;
  std::optional<Progress::State> progress_;
  double seconds_to_start_ = 0;
};

/// Draws lines below the cursor, if standard error is a terminal. The cursor stays where it is, so
/// what the job prints meanwhile is not drawn over. `clear_progress_bar` takes them away.
void draw_overview(const Overview& overview, const std::list<Node>& nodes);

}  // namespace starling::launch
