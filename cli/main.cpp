#include "commands.hpp"
#include "launch/commands.hpp"

int main(int argc, char** argv) {
  using namespace starling;
  if (const auto status = play_cluster_role(argc, argv)) return *status;
  Commands commands = computing_commands();
  commands.push_back(make_npu_devices_command());
  commands.push_back(make_npu_map_command());
  commands.push_back(make_npu_gemm_command());
  add_cluster_commands(commands);  // `launch` can run those before it
  commands.push_back(make_bench_command());
  commands.push_back(make_simulate_command());
  commands.push_back(make_manual_command(commands));
  return run_commands(argc, argv, commands);
}
