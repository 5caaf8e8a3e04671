#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include <starling/world.hpp>

namespace starling {

struct CheckpointSettings {
  std::string path;  ///< Empty for a run without checkpoints.
  double every_seconds = 60;
};

/// The saved state of a long job, in a file on rank 0. A save replaces the file atomically and
/// keeps the one before it as PATH.previous. The state must not depend on the number of ranks.
class Checkpoint {
 public:
  using Warn = std::function<void(const std::string&)>;

  /// `fingerprint` is a checksum of the inputs and options that the state belongs to; rank 0's
  /// counts. `version` is that of the command's own layout of the state.
  Checkpoint(World world, CheckpointSettings settings, std::string command, std::uint32_t version,
             std::uint64_t fingerprint);

  bool enabled() const { return !settings_.path.empty(); }

  /// On rank 0, the newest good state, or nothing at a fresh start; nothing on the other ranks.
  /// A damaged file is named through `warn` and passed over. Throws if the path cannot be written,
  /// belongs to other inputs, or is damaged with no good one behind it.
  std::optional<Bytes> load(const Warn& warn);

  /// Whether it is time to save, by rank 0's clock. Collective, and cheap enough for every step.
  bool due();

  /// Writes rank 0's `state`. Does nothing on the other ranks, or without a path.
  void save(std::span<const std::byte> state);

 private:
  std::optional<Bytes> read(const std::string& path) const;

  World world_;
  CheckpointSettings settings_;
  std::string command_;
  std::uint32_t version_;
  std::uint64_t fingerprint_;
  bool current_is_good_ = false;
  double last_saved_;
  double last_asked_;
  Index calls_between_asks_ = 1;
  Index calls_until_ask_ = 1;
};

}  // namespace starling
