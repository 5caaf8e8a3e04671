#pragma once

#include <memory>
#include <vector>

#include <starling/app.hpp>

namespace starling {

/// Appends the commands that work on a cluster from outside MPI.
void add_cluster_commands(std::vector<std::unique_ptr<App>>& commands);

}  // namespace starling
