#pragma once

#include <starling/options.hpp>

#include "cluster/checkpoint.hpp"

namespace starling {

/// Declares `--checkpoint` and `--checkpoint-every`, for an app that can resume.
void declare_checkpoint(Options& options, CheckpointSettings& settings);

/// Declares `--even-shares`, for an app that shares its work by measured speed.
void declare_even_shares(Options& options, bool& even);

/// Refuses a run if one of its `files` has the name of one that is kept beside the checkpoint.
void require_clear_of(const CheckpointSettings& settings, const std::vector<std::string>& files);

/// Tells an input file from others, for a checkpoint's fingerprint. Up to 64 MB it is a checksum of
/// every byte. A larger file is known by its size, its times of modification and of change, and
/// 1 MB of samples, as reading it all would take as long as many a job.
std::uint64_t fingerprint_of_file(const std::string& path, std::uint64_t seed);

/// A fingerprint is not taken until the first save, when `inputs` may no longer be what the job has
/// read. Call this as they are opened: if they change, the result matches no later run.
Checkpoint::Fingerprint unless_changed(const std::vector<std::string>& inputs,
                                       Checkpoint::Fingerprint fingerprint);

}  // namespace starling
