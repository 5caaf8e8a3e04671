#include "apps/apps.hpp"
#include "commands.hpp"
#include "deploy/commands.hpp"

int main(int argc, char** argv) {
  using namespace starling;
  Commands commands;
  for (const auto make : {make_stars_app, make_sky_app, make_filter_app, make_matmul_app,
                          make_nbody_app, make_train_app, make_predict_app}) {
    commands.push_back(make());
  }
  add_npu_commands(commands);
  add_cluster_commands(commands);
  add_bench_commands(commands);
  std::vector<App*> apps;
  for (const auto& command : commands) apps.push_back(command.get());
  return run(argc, argv,
             {.name = "starling",
              .summary = "Parallel computing on a stack of small boards, or on this machine alone",
              .example = "mpirun -n 2 starling stars andromeda.tif --preview stars.png"},
             apps);
}
