#include "runtime/common_options.hpp"

namespace starling {

namespace {

std::size_t add_missing(Options& options, const Options& more) {
  const std::size_t before = options.all().size();
  for (const Option& option : more.all()) {
    if (std::ranges::count(options.all(), option.name, &Option::name) == 0) options.add(option);
  }
  return options.all().size() - before;
}

}  // namespace

std::size_t CommonOptions::declare(Options& options, const App::Description& command) {
  Options abilities;
  if (command.balances) {
    abilities.add_flag("even-shares", even_shares,
                       "Give every rank the same work, however slow it is");
  }
  if (command.resumes) {
    abilities.add("checkpoint", checkpoint.path, "PATH",
                  "Save progress there, and resume from it if it exists");
    abilities
        .add("checkpoint-every", checkpoint.every_seconds, "SECONDS",
             "Time between saves (default: 60, or more where saves are slow)")
        .at_least(0);
  }
  add_missing(options, abilities);

  Options common;
  if (command.computes) {
    common.add("backend", backend, "NAME", "Where each node computes: " + backend_names());
    common.add("threads", threads, "N", "Threads a rank (default: its share of the host's cores)")
        .within(1, 1024);
    common.add("seed", seed, "N", "Seed of everything random").at_least(0);
    common.add("trace", trace, "FILE", "Write each rank's timeline, for ui.perfetto.dev");
    common.add("layout", layout, "FILE.svg", "With --backend npu, draw the placement");
  }
  common.add_flag("json", json, "Print one JSON object and nothing else");
  common.add_flag("quiet", quiet, "Print only results and errors");
  common.add_flag("help", help_or_version, "Show this help");
  common.add_flag("version", help_or_version, "Show the version");

  return add_missing(options, common);
}

CommandOptions::CommandOptions(App& command) {
  command.declare(options);
  own_count = options.all().size();
  common_count = common.declare(options, command.describe());
}

}  // namespace starling
