#include "commands.hpp"

#include "gemm_command.hpp"

namespace starling {

void add_npu_commands(Commands& commands) {
  commands.push_back(make_gemm_command());
}

}  // namespace starling
