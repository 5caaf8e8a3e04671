#pragma once

#include <memory>
#include <vector>

#include <starling/app.hpp>

namespace starling {

using Commands = std::vector<std::unique_ptr<App>>;

/// The apps, which also run under SimGrid.
Commands computing_commands();

/// Each appends its commands to those of the `starling` program.
void add_npu_commands(Commands& commands);
void add_bench_commands(Commands& commands);
void add_simulate_commands(Commands& commands);
/// It describes `commands`, which must stay where they are.
void add_manual_command(Commands& commands);

App::Description describe_program();
int run_commands(int argc, char** argv, const Commands& commands);

}  // namespace starling
