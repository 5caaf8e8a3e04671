#pragma once

#include <optional>
#include <string>

#include <starling/app.hpp>

namespace starling {

/// The options that a command gets without declaring them.
struct CommonOptions {
  std::string backend = "cpu";
  std::optional<int> threads;
  std::uint64_t seed = 1;
  std::string trace;
  std::string layout;
  bool json = false;
  bool quiet = false;
  bool help_or_version = false;

  /// Adds those that suit the command and that it does not have itself. Returns how many.
  std::size_t declare(Options& options, const App::Description& command);
};

}  // namespace starling
