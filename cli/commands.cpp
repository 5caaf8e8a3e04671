#include "commands.hpp"

#include "apps/apps.hpp"

namespace starling {

Commands computing_commands() {
  Commands commands;
  for (const auto make : app_makers) commands.push_back(make());
  return commands;
}

App::Description describe_program() {
  return {.name = "starling",
          .summary = "Parallel computing on a stack of small boards, or on this machine alone",
          .example = "mpirun -n 2 starling stars andromeda.tif --preview stars.png"};
}

int run_commands(int argc, char** argv, const Commands& commands) {
  std::vector<App*> apps;
  for (const auto& command : commands) apps.push_back(command.get());
  return run(argc, argv, describe_program(), apps);
}

}  // namespace starling
