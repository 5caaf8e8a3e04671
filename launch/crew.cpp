#include "launch/crew.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include <starling/timeline.hpp>

namespace starling::launch {
namespace {

constexpr double seconds_between_beats = 0.5;
constexpr double seconds_between_dials = 10;
constexpr double seconds_to_log_in = 30;
constexpr double seconds_to_leave = 3;
constexpr std::size_t most_nodes = 256;

std::vector<int> signals_to_hear() {
  std::vector<int> signals{SIGINT, SIGTERM, SIGUSR1, SIGPIPE};
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) signals.push_back(SIGHUP);  // not under nohup
  return signals;
}

/// Whether each host is this machine. The names are looked up at once, as each may take seconds.
std::vector<bool> find_local(const std::vector<HostEntry>& hosts) {
  std::vector<std::future<bool>> answers;
  answers.reserve(hosts.size());
  for (const HostEntry& host : hosts) {
    answers.push_back(std::async([&host] {
      if (host.allotted_cores > 0) return host.is_local;
      // Another port on this machine leads to a container or a virtual machine.
      return host.is_local ||
             ((host.port == 0 || host.port == 22) && is_this_machine(host.address));
    }));
  }
  std::vector<bool> local;
  local.reserve(hosts.size());
  for (auto& answer : answers) local.push_back(answer.get());
  return local;
}

std::optional<Finding> check_version(const Node& node) {
  const std::string version = node.version();
  if (version.empty() || version == STARLING_VERSION) return std::nullopt;
  return Finding{"starling_version",
                 fmt::format("it has Starling {}, and this machine {}", version, STARLING_VERSION),
                 "install the same package on every node, or run the playbook"};
}

std::optional<Finding> check_build(const Node& node) {
  const std::string theirs = node.build(), ours = own_build();
  if (theirs == ours) return std::nullopt;
  const auto machine_of = [](const std::string& build) { return build.substr(0, build.find(' ')); };
  if (!theirs.empty() && machine_of(theirs) != machine_of(ours)) {
    return Finding{
        "architecture",
        fmt::format("it is {}, and this machine {}", machine_of(theirs), machine_of(ours)),
        "MPI cannot join the two; log in to one of the nodes and launch from there"};
  }
  return check_version(node).value_or(
      Finding{"starling_version", "it has another build of Starling than this machine",
              "install the same package on every node, or run the playbook"});
}

std::optional<Finding> check_against(const Identity& head, const Identity& node) {
  if (node.mpi == head.mpi) return std::nullopt;
  return Finding{"mpi_version", fmt::format("it has {}, and this machine {}", node.mpi, head.mpi),
                 "bring every node to the same release with apt-get upgrade"};
}

}  // namespace

Crew::Crew(const std::vector<HostEntry>& hosts, double patience, int output)
    : patience_(patience), output_(output), signals_(signals_to_hear()) {
  if (hosts.size() > most_nodes) {
    throw InputError(fmt::format("--hosts: {} hosts are more than the {} that one job may have",
                                 hosts.size(), most_nodes));
  }
  std::signal(SIGCHLD, SIG_DFL);
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  nodes_.emplace_back(HostEntry{.name = name.data()}, true);
  const std::vector<bool> local = find_local(hosts);
  for (std::size_t place = 0; place < hosts.size(); ++place) {
    listed_.insert(hosts[place].name);
    if (!local[place]) {
      nodes_.emplace_back(hosts[place], false);
    } else if (std::exchange(head_is_listed_, true)) {
      head().host.slots += hosts[place].slots;
    } else {
      head().host = hosts[place];
    }
  }
  for (Node& node : nodes_) dial(node);
}

Crew::~Crew() {
  for (Node& node : nodes_) node.is_dialling() && !node.is_head ? node.hang_up() : node.release();
  const double deadline = seconds_now() + seconds_to_leave;
  while (!std::ranges::all_of(nodes_, &Node::has_left) && seconds_now() < deadline) usleep(2000);
}

// One that turns out to be this machine is found by `vet`.
void Crew::add(const std::vector<HostEntry>& hosts) {
  for (const HostEntry& host : hosts) {
    if (host.is_local || nodes_.size() > most_nodes) continue;
    if (!listed_.insert(host.name).second) continue;
    Node& node = nodes_.emplace_back(host, false);
    node.is_expected = false;
    dial(node);
  }
}

void Crew::assemble() {
  const auto is_awaited = [](const Node& node) { return node.is_dialling() && node.is_expected; };
  while (std::ranges::any_of(nodes_, is_awaited)) next_or_throw();
  if (!head().identity) throw Error("cannot watch this machine's part of the job");
  vet();
}

std::optional<Event> Crew::next() {
  if (events_.empty()) {
    std::vector<pollfd> waits{{signals_.descriptor(), POLLIN, 0}};
    for (const Node& node : nodes_) {
      if (node.channel) node.channel->watch(waits);
    }
    wait_on(waits, last_beat_ + seconds_between_beats - now());
    if (now() >= last_beat_ + seconds_between_beats) call_roll();
    while (const std::optional<int> signal = signals_.take()) {
      if (*signal != SIGPIPE) events_.push_back({nullptr, message(Verb::interrupted, *signal)});
    }
    for (Node& node : nodes_) {
      if (node.channel) {
        hear(node);
      } else if (!node.is_dismissed && now() > node.last_heard + seconds_between_dials) {
        dial(node);
      }
    }
  }
  if (events_.empty()) return std::nullopt;
  Event event = std::move(events_.front());
  events_.pop_front();
  return event;
}

std::optional<Event> Crew::next_or_throw() {
  std::optional<Event> event = next();
  if (event && event->node == nullptr)
    throw Interrupted{event->message.reader().get<std::int32_t>()};
  return event;
}

int Crew::call_roll() {
  last_beat_ = now();
  ++beats_;
  for (Node& node : nodes_) {
    if (node.identity) node.send(message(Verb::beat, beats_));
  }
  return beats_;
}

void Crew::dismiss(Node& node, Finding why) {
  node.trouble = std::move(why);
  node.is_dismissed = true;
}

std::vector<const Node*> Crew::left_out() const {
  std::vector<const Node*> found;
  for (const Node& node : nodes_) {
    if (node.trouble && node.trouble->kind != "duplicate") found.push_back(&node);
  }
  return found;
}

void Crew::dial(Node& node) {
  node.last_heard = now();
  node.dial(patience_, output_);
}

void Crew::hear(Node& node) {
  if (node.channel->pump()) node.last_heard = now();
  while (std::optional<Message> news = node.channel->take()) {
    if (news->verb == Verb::hello) {
      if (const auto mismatch = check_build(node)) return lose(node, *mismatch, false);
      admit(node, get_identity(news->reader()));
    } else if (news->verb == Verb::beat) {
      node.last_beat = news->reader().get<std::int32_t>();
    } else {
      events_.push_back({&node, std::move(*news)});
    }
  }
  const bool closed = node.channel->closed();
  const double limit = node.identity ? patience_ : std::max(patience_, seconds_to_log_in);
  if (!closed && now() - node.last_heard < limit) return;
  if (!node.identity && node.try_plain_login()) return dial(node);
  if (!node.identity) {
    return lose(node, check_version(node).value_or(node.refusal()), false);
  }
  lose(node,
       {"unreachable",
        closed ? "its connection was closed" : fmt::format("it was silent for {} s", limit),
        "check its power and its cable", true},
       closed);
}

void Crew::admit(Node& node, Identity identity) {
  node.identity = std::move(identity);
  if (!node.is_dismissed) node.trouble.reset();
}

void Crew::vet() {
  std::map<std::string, Node*> places;
  for (Node& node : nodes_) {
    if (!node.is_usable()) continue;
    const auto [first, is_new] = places.insert({node.identity->place, &node});
    if (!is_new) {
      HostEntry& host = first->second->host;
      const bool lists_head = first->second->is_head && !std::exchange(head_is_listed_, true);
      host.slots = node.host.slots + (lists_head ? 0 : host.slots);
      dismiss(node, {"duplicate", "it is another name for " + host.name, "list each node once"});
    } else if (const auto mismatch = check_against(*head().identity, *node.identity)) {
      dismiss(node, *mismatch);
    }
  }
}

void Crew::lose(Node& node, Finding why, bool hung_up) {
  const bool was_connected = node.identity.has_value();
  if (was_connected) {
    events_.push_back({&node, message(Verb::lost, why.problem)});
    ++node.losses;
  }
  const std::string folder = was_connected && node.is_head ? node.identity->folder : "";
  node.hang_up();
  if (std::error_code gone; !folder.empty()) std::filesystem::remove_all(folder, gone);
  node.last_heard = now();
  if (node.is_dismissed) return;
  node.trouble = std::move(why);
  // A node that closed its connection was alive a moment ago, so it will answer or refuse at once.
  node.is_expected = hung_up || node.is_head;
  if (hung_up || (node.is_head && was_connected)) dial(node);
}

}  // namespace starling::launch
