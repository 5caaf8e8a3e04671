#pragma once

#include <optional>
#include <string>
#include <vector>

#include <starling/app.hpp>

namespace starling {

/// The forms that `--backend` takes, for help and messages.
std::string backend_names();
/// The names without their variants.
std::vector<std::string> plain_backend_names();

/// The options that a command gets without declaring them.
struct CommonOptions {
  CheckpointSettings checkpoint;
  bool even_shares = false;
  std::string backend = "cpu";
  std::optional<int> threads;
  std::uint64_t seed = 1;
  std::string trace;
  std::string layout;
  bool json = false;
  bool quiet = false;
  bool help_or_version = false;

  /// Adds those that suit the command and that it does not have itself. The options for resuming
  /// and balancing come first. Returns how many follow them.
  std::size_t declare(Options& options, const App::Description& command);
};

/// All that a command takes. The entries point into it, so it stays where it is.
struct CommandOptions {
  explicit CommandOptions(App& command);
  CommandOptions(const CommandOptions&) = delete;
  CommandOptions& operator=(const CommandOptions&) = delete;

  Options options;
  CommonOptions common;
  std::size_t own_count = 0;     ///< The first entries, which the app has declared.
  std::size_t common_count = 0;  ///< The last, which the help lists apart.
};

}  // namespace starling
