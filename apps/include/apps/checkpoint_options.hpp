#pragma once

#include <starling/options.hpp>

#include "cluster/checkpoint.hpp"

namespace starling {

/// Declares `--checkpoint` and `--checkpoint-every`, for an app that can resume.
void declare_checkpoint(Options& options, CheckpointSettings& settings);

}  // namespace starling
