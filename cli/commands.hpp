#pragma once

#include <memory>
#include <vector>

#include <starling/app.hpp>

namespace starling {

using Commands = std::vector<std::unique_ptr<App>>;

/// The apps, which also run under SimGrid.
Commands computing_commands();

std::unique_ptr<App> make_npu_devices_command();
std::unique_ptr<App> make_npu_map_command();
std::unique_ptr<App> make_npu_gemm_command();
std::unique_ptr<App> make_bench_command();
std::unique_ptr<App> make_simulate_command();
/// It describes `commands`, which must stay where they are.
std::unique_ptr<App> make_manual_command(const Commands& commands);

App::Description describe_program();
int run_commands(int argc, char** argv, const Commands& commands);

}  // namespace starling
