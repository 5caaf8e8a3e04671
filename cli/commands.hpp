#pragma once

#include <memory>
#include <vector>

#include <starling/app.hpp>

namespace starling {

using Commands = std::vector<std::unique_ptr<App>>;

/// Each appends its commands to those of the `starling` program.
void add_npu_commands(Commands& commands);
void add_bench_commands(Commands& commands);

}  // namespace starling
