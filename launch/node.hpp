#pragma once

#include "launch/hosts.hpp"
#include "launch/identity.hpp"

namespace starling::launch {

/// Something that is wrong with a node.
struct Finding {
  std::string kind;  ///< A word for scripts.
  std::string problem;
  std::string remedy;
  bool is_absence = false;  ///< The node does not answer at all.
};

/// The supervisor's end of the connection to one node's warden.
class Node {
 public:
  Node(HostEntry entry, bool head) : host(std::move(entry)), is_head(head) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node() { hang_up(); }

  /// Starts the warden: through ssh or srun, or directly on the head, whose ranks write to
  /// `output`.
  void dial(double patience, int output);
  /// Ends the connection at once.
  void hang_up();
  /// Tells the warden to tidy up and leave. `has_left` says when it has.
  void release();
  bool has_left();

  void send(const Message& message);
  /// Why the connection ended before the warden spoke, from what ssh and the remote shell printed.
  Finding refusal() const;
  /// An inventory names an administrator's login, while the playbook lets the user of jobs log in
  /// by the node's name alone. If the first was refused, hangs up and changes to the second.
  bool try_plain_login();
  /// What the warden and MPI's daemon have printed since the last call.
  std::string take_complaints();
  /// The Starling that answered there, if one did.
  std::string version() const;
  std::string build() const { return announced("build"); }

  const std::string& name() const { return host.name; }
  bool is_dialling() const { return channel && !identity; }
  bool is_usable() const { return identity && !trouble; }

  HostEntry host;
  bool is_head;
  std::optional<Channel> channel;
  std::optional<Identity> identity;  ///< While it is connected.
  std::optional<Finding> trouble;    ///< Why it cannot take part.
  bool is_dismissed = false;         ///< It is not dialled again.
  bool is_expected = true;           ///< A start waits for it while it is being dialled.
  int failures = 0;                  ///< How often it has failed the job while it answered.
  int losses = 0;
  int last_beat = 0;
  double last_heard = 0;

 private:
  /// The rest of the line that starts with `label`, in what came before the warden's greeting.
  std::string announced(const std::string& label) const;

  pid_t process_ = 0;
  Descriptor complaints_;
  std::optional<Finding> first_refusal_;
};

}  // namespace starling::launch
