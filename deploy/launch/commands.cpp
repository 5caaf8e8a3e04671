#include "deploy/commands.hpp"

namespace starling {

void add_cluster_commands(std::vector<std::unique_ptr<App>>& /*commands*/) {}

}  // namespace starling
