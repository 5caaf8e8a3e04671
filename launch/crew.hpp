#pragma once

#include <deque>
#include <list>
#include <set>

#include "launch/node.hpp"

namespace starling::launch {

/// A message from a node, or from no node for `interrupted`.
struct Event {
  Node* node = nullptr;
  Message message;
};

/// The nodes of a host file, each watched through a connection of its own. The first is the head:
/// this machine, whether or not the file lists it.
class Crew {
 public:
  /// A node that is silent for `patience` seconds is lost. The head's ranks write to `output`.
  Crew(const std::vector<HostEntry>& hosts, double patience, int output);
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  /// Dials those of the hosts that it does not have yet. No start waits for them.
  void add(const std::vector<HostEntry>& hosts);
  /// Holds the nodes that answer against the head and each other, and dismisses those that clash.
  void vet();
  /// Waits until each expected node has answered or failed to. Throws Interrupted.
  void assemble();

  /// The next event, if there is one within half a second. It keeps the heartbeats going and dials
  /// lost nodes again, so call it without long pauses.
  std::optional<Event> next();
  /// The same, but it throws Interrupted.
  std::optional<Event> next_or_throw();

  /// Sends a heartbeat now. A node has answered since if its `last_beat` reaches the result.
  int call_roll();
  /// Leaves a node out for good.
  void dismiss(Node& node, Finding why);

  std::list<Node>& nodes() { return nodes_; }
  /// Those that cannot take part, other than a second name for one that can.
  std::vector<const Node*> left_out() const;
  Node& head() { return nodes_.front(); }
  bool head_is_listed() const { return head_is_listed_; }
  double patience() const { return patience_; }
  double now() { return clock_.read(); }

 private:
  void dial(Node& node);
  void hear(Node& node);
  void admit(Node& node, Identity identity);
  void lose(Node& node, Finding why, bool hung_up);

  double patience_;
  int output_;
  Signals signals_;
  Stopwatch clock_;
  std::list<Node> nodes_;
  std::set<std::string> listed_;
  bool head_is_listed_ = false;
  std::deque<Event> events_;
  int beats_ = 0;
  double last_beat_ = 0;
};

/// The user has asked the supervisor to stop.
struct Interrupted {
  int signal = 0;
};

}  // namespace starling::launch
