#pragma once

#include <functional>

#include "launch/attempt.hpp"
#include "launch/launch.hpp"

namespace starling::launch {

struct LaunchSettings {
  std::optional<int> ranks;
  std::optional<int> ranks_per_node;
  NetworkOptions network;
  int restarts = 10;
  /// Its nodes are then shown live, and its own report names those that were left out.
  bool app_talks = false;
};

using Warn = std::function<void(const std::string&)>;

/// Runs the program on the nodes that answer, again after each fault, and on more nodes when
/// they come. Returns its exit status.
/// With `holds_output`, only what the last run printed reaches standard output.
int supervise(const std::vector<HostEntry>& hosts, const Program& program,
              const LaunchSettings& settings, bool holds_output, const Warn& warn);

/// The nodes that would take a job, as a host file or as JSON.
std::string list_nodes(const NetworkOptions& options, bool as_json);

}  // namespace starling::launch
