// `launch --list`.

#include <fmt/core.h>

#include "launch/supervisor.hpp"
#include "runtime/json_text.hpp"

namespace starling::launch {

std::string list_nodes(const NetworkOptions& options, bool as_json) {
  Crew crew(options.read_hosts(), options.patience, -1);
  crew.assemble();
  Report report;
  for (const char* list : {"nodes", "absent"}) report.add(list, Words());
  std::string text;
  int present = 0;
  int absent = 0;
  for (const Node& node : crew.nodes()) {
    const std::string key = node.is_usable() ? fmt::format("/nodes/{}/", present++)
                                             : fmt::format("/absent/{}/", absent++);
    report.add(key + "host", node.name());
    if (node.is_usable()) {
      report.add(key + "cores", Index{node.identity->cores});
      report.add(key + "slots", Index{node.host.slots});
      text += fmt::format("{} slots={}\n", node.name(), node.host.slots);
    } else {
      report.add(key + "reason", node.trouble->problem);
      text += fmt::format("# {}: {}\n", node.name(), node.trouble->problem);
    }
  }
  return as_json ? json_line("launch", crew.now(), report) : text;
}

}  // namespace starling::launch
