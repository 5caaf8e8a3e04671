#include "apps/checkpoint_options.hpp"

namespace starling {

void declare_checkpoint(Options& options, CheckpointSettings& settings) {
  options.add("checkpoint", settings.path, "PATH",
              "Save progress there, and resume from it if it exists");
  options.add("checkpoint-every", settings.every_seconds, "SECONDS", "Time between saves")
      .at_least(0);
}

}  // namespace starling
