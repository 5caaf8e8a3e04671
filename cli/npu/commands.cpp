#include "commands.hpp"

namespace starling {

void add_npu_commands(Commands& /*commands*/) {}

}  // namespace starling
