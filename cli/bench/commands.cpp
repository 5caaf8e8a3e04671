#include "commands.hpp"

namespace starling {

void add_bench_commands(Commands& /*commands*/) {}

}  // namespace starling
