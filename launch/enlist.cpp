#include <fmt/core.h>
#include <unistd.h>

#include <set>

#include "launch/attempt.hpp"

namespace starling::launch {
namespace {

/// The user's variables that bear on a computation. mpirun passes on Open MPI's by itself.
Environment forwarded_variables() {
  Environment variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const std::size_t equals = text.find('=');
    for (const char* prefix : {"OMP_", "GOMP_", "STARLING_", "MPIR_CVAR_", "UCX_", "FI_"}) {
      if (text.starts_with(prefix)) variables[text.substr(0, equals)] = text.substr(equals + 1);
    }
  }
  return variables;
}

std::vector<Member> connect(Crew& crew, const std::vector<Node*>& nodes,
                            const std::string& wanted) {
  std::vector<Member> members{{&crew.head()}};
  for (Node* node : nodes) {
    if (node->is_head || !node->is_usable()) continue;
    const Route route =
        choose_route(crew.head().identity->network, node->identity->network, wanted);
    if (route.exists()) {
      if (members.size() == 1) members[0].seat.interface = route.head;
      members.push_back({node, {route.node}});
    } else if (wanted.empty()) {
      crew.dismiss(*node, {"interface", "it shares no IPv4 network with this machine",
                           "plug both into one switch, and give them addresses on one subnet"});
    } else {
      crew.dismiss(*node, {"interface", fmt::format("it cannot reach this machine on {}", wanted),
                           "name another with --interface"});
    }
  }
  return members;
}

Assignment assignment_for(const Member& member, const Program& program) {
  const bool is_head = member.node->is_head;
  Assignment assignment{.program = program.path,
                        .arguments = program.arguments,
                        .folder = std::filesystem::current_path(),
                        .environment = forwarded_variables(),
                        .interface = member.seat.interface.name,
                        .interpreter = program.interpreter};
  if (!assignment.interface.empty()) {
    assignment.environment.merge(program.mpi.adapter->confine(assignment.interface));
  }
  if (const int cores = member.node->host.allotted_cores; cores > 0) {
    assignment.environment["SLURM_CPUS_ON_NODE"] = std::to_string(cores);
  }
  if (!is_head && !program.bytes.empty()) assignment.checksum = program_checksum(program.bytes);
  // A launcher that keeps its daemon outside the PATH gives the daemon's whole path.
  const std::string daemon = program.mpi.adapter->daemon;
  if (!is_head && find_in_path(daemon).starts_with("/usr/bin/")) assignment.daemon = daemon;
  return assignment;
}

}  // namespace

std::vector<Member> enlist(Crew& crew, const std::vector<Node*>& nodes, const Program& program,
                           const std::string& interface) {
  std::vector<Member> members = connect(crew, nodes, interface);
  std::set<Node*> awaited;
  for (const Member& member : members) {
    member.node->send(message(Verb::prepare, assignment_for(member, program)));
    awaited.insert(member.node);
  }
  while (!awaited.empty()) {
    const std::optional<Event> event = crew.next_or_throw();
    if (!event) continue;
    Node& node = *event->node;
    const Verb verb = event->message.verb;
    if (verb == Verb::wanted) node.send(message(Verb::copy, program.bytes));
    if (verb == Verb::unable) {
      crew.dismiss(node, {"program", event->message.reader().get_string(), "install it there"});
    }
    if (verb == Verb::unable || verb == Verb::lost) {
      if (node.is_head) throw Error("cannot start the job here: " + node.trouble->problem);
      std::erase_if(members, [&](const Member& member) { return member.node == &node; });
    }
    if (verb == Verb::ready || verb == Verb::unable || verb == Verb::lost) awaited.erase(&node);
  }
  return members;
}

}  // namespace starling::launch
