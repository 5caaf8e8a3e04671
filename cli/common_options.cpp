#include "common_options.hpp"

#include "backends/choice.hpp"

namespace starling {

std::size_t CommonOptions::declare(Options& options, const App::Description& command) {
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

  const std::size_t before = options.all().size();
  for (const Option& option : common.all()) {
    if (std::ranges::count(options.all(), option.name, &Option::name) > 0) continue;
    options.add(option);
  }
  return options.all().size() - before;
}

}  // namespace starling
