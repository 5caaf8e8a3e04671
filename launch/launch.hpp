#pragma once

#include <memory>

#include <starling/app.hpp>

#include "launch/hosts.hpp"

namespace starling::launch {

/// `commands` are the names of those that it can run.
std::unique_ptr<App> make_launch_app(std::vector<std::string> commands);
std::unique_ptr<App> make_doctor_app();

/// The options that launch and doctor share.
struct NetworkOptions {
  std::string hosts;
  std::string group;
  std::string interface;
  double patience = 8;

  /// `usual` says what no `--hosts` means.
  void declare(Options& options, const std::string& usual);
  /// Empty for the nodes of a Slurm job.
  std::string host_file() const;
  std::vector<HostEntry> read_hosts() const;
};

/// Writes to standard output, for a command that exits with a status of its own choosing.
void print_now(std::string_view text);
void clear_progress_bar();

/// Refuses to run as one rank of several.
void require_no_launcher(const std::string& command);

}  // namespace starling::launch
