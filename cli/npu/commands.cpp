#include "commands.hpp"

#include "devices_command.hpp"
#include "gemm_command.hpp"
#include "map_command.hpp"

namespace starling {

void add_npu_commands(Commands& commands) {
  commands.push_back(make_devices_command());
  commands.push_back(make_map_command());
  commands.push_back(make_gemm_command());
}

}  // namespace starling
