// The doctor's report, for a person and for a script.

#include <fmt/format.h>

#include <starling/memory.hpp>
#include <starling/text.hpp>

#include "cluster/mpi_library.hpp"
#include "launch/doctor/diagnosis.hpp"
#include "runtime/console.hpp"
#include "runtime/json_text.hpp"

namespace starling::launch {
namespace {

std::string status_of(const Chart& chart) {
  if (chart.error) return "error";
  return chart.warnings.empty() ? "ok" : "warning";
}

/// What a node has said must not act on the terminal.
std::string line(const std::string& text) {
  return printable(text) + '\n';
}

Words readings_of(const Chart& chart) {
  Words parts;
  if (const auto& health = chart.health) {
    parts.push_back(counted(health->usable_cores, "core"));
    if (health->clock_mhz) parts.back() += fmt::format(" at {:.0f} MHz", *health->clock_mhz);
    parts.push_back(size_text(static_cast<double>(health->memory)) + " free");
    if (health->celsius) parts.push_back(fmt::format("{:.0f} C", *health->celsius));
    if (!health->gpu.empty() && !health->gpu_is_software) parts.push_back(health->gpu);
  }
  if (!chart.interface.name.empty()) {
    parts.push_back(chart.interface.name + " " + chart.interface.address_text());
  }
  if (chart.link) {
    parts.push_back(fmt::format("latency {:.0f} us", chart.link->latency_us));
    parts.push_back(fmt::format("bandwidth {:.0f} Mbit/s", chart.link->mbit));
  }
  return parts;
}

std::string text_of(const char* severity, const Finding& finding) {
  return line(fmt::format("  {}: {}", severity, finding.problem)) +
         line("    fix: " + finding.remedy);
}

/// `node` is the JSON pointer of the chart's object.
void add_chart(Report& report, const std::string& node, const Chart& chart) {
  const auto add = [&](const std::string& key, const Report::Value& value) {
    report.add(node + '/' + key, value);
  };
  add("host", chart.host);
  add("status", status_of(chart));
  add("reachable", chart.identity || chart.error->kind != "unreachable");
  if (!chart.version.empty()) add("starling", chart.version);
  if (chart.identity) {
    add("mpi", chart.identity->mpi);
    add("architecture", chart.identity->machine);
  }
  if (const auto& health = chart.health) {
    add("cores", health->cores);
    add("usable_cores", health->usable_cores);
    add("memory_bytes", health->memory);
    if (health->celsius) add("celsius", *health->celsius);
    if (health->clock_mhz) {
      add("clock_mhz", *health->clock_mhz);
      add("full_clock_mhz", *health->full_clock_mhz);
    }
    if (!health->gpu.empty()) {
      add("gpu", health->gpu);
      add("gpu_is_software", health->gpu_is_software);
    }
  }
  if (!chart.interface.name.empty()) {
    add("interface", chart.interface.name);
    add("address", chart.interface.address_text());
  }
  if (chart.link) {
    add("latency_us", chart.link->latency_us);
    add("bandwidth_mbit", chart.link->mbit);
  }
  add("findings", Words());
  int count = 0;
  const auto add_finding = [&](const std::string& severity, const Finding& finding) {
    const std::string key = fmt::format("findings/{}/", count++);
    add(key + "kind", finding.kind);
    add(key + "severity", severity);
    add(key + "problem", finding.problem);
    add(key + "fix", finding.remedy);
  };
  if (chart.error) add_finding("error", *chart.error);
  for (const Finding& warning : chart.warnings) add_finding("warning", warning);
}

Index count_usable(const std::vector<Chart>& charts) {
  return std::ranges::count_if(charts, [](const Chart& chart) { return !chart.error; });
}

}  // namespace

std::string charts_as_text(const std::vector<Chart>& charts) {
  std::string text;
  for (const Chart& chart : charts) {
    const Words readings = readings_of(chart);
    text +=
        line(fmt::format("{}{}: {}{}{}", chart.host, chart.is_head ? " (this machine)" : "",
                         status_of(chart), readings.empty() ? "" : "; ", joined(readings, ", ")));
    if (chart.error) text += text_of("error", *chart.error);
    for (const Finding& warning : chart.warnings) text += text_of("warning", warning);
  }
  return text + fmt::format("{} of {} can take a job (Starling {}, {})\n", count_usable(charts),
                            counted(std::ssize(charts), "node"), STARLING_VERSION, mpi_version());
}

std::string charts_as_json(const std::vector<Chart>& charts, double seconds) {
  Report report;
  report.add("ok", count_usable(charts) == std::ssize(charts));
  for (int place = 0; const Chart& chart : charts) {
    add_chart(report, fmt::format("/nodes/{}", place++), chart);
  }
  return json_line("doctor", seconds, report);
}

}  // namespace starling::launch
