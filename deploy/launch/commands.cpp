#include "deploy/commands.hpp"

namespace starling {

void add_cluster_commands(std::vector<std::unique_ptr<App>>& /*commands*/) {}

std::optional<int> play_cluster_role(int /*argc*/, char** /*argv*/) {
  return std::nullopt;
}

}  // namespace starling
