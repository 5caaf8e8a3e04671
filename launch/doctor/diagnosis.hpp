#pragma once

#include "launch/doctor/health.hpp"
#include "launch/doctor/link_probe.hpp"
#include "launch/node.hpp"

namespace starling::launch {

/// All that is known about one node.
struct Chart {
  std::string host;
  bool is_head = false;
  std::string version;
  std::optional<Identity> identity;
  std::optional<Health> health;
  Interface interface;  ///< The one that a job would use. It has no name on a lone machine.
  std::optional<LinkSpeed> link;
  std::optional<Finding> error;  ///< Why it cannot take part in a job.
  std::vector<Finding> warnings;
};

/// What would make a job slow, or trouble a plain mpirun, on a node that can take part.
std::vector<Finding> diagnose(const Chart& node, const Chart& head);

std::string charts_as_text(const std::vector<Chart>& charts);
std::string charts_as_json(const std::vector<Chart>& charts, double seconds);

}  // namespace starling::launch
