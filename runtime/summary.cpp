#include "summary.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <sstream>
#include <utility>

#include <starling/bytes.hpp>
#include <starling/text.hpp>

#include "cluster/session.hpp"
#include "runtime/json_text.hpp"

namespace starling {
namespace {

using Json = nlohmann::ordered_json;

Json json_of(const Report::Value& value) {
  return std::visit([](const auto& typed) { return Json(typed); }, value);
}

void add_keys(Json& json, const Report& report) {
  for (const auto& [key, value] : report.values()) {
    (key.starts_with('/') ? json[Json::json_pointer(key)] : json[key]) = json_of(value);
  }
}

Json item_of(const Report::List& list, std::size_t at) {
  if (list.item) return json_of(list.item(at));
  Report keys;
  list.object(at, keys);
  Json object = Json::object();
  add_keys(object, keys);
  return object;
}

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// Adds to `text`, and prints it once it is long.
void append(std::string& text, const std::string& more, const Print& print) {
  text += more;
  if (text.size() > 1 << 16) print(std::exchange(text, {}));
}

/// The devices that did the work, whatever `--backend` asked for. The CPU always does what the
/// others cannot, so beside them it is named only if it took part in an operation of theirs.
std::string devices_used(const RunSummary& summary) {
  std::set<std::string> used;
  for (const auto& [operation, devices] : summary.ran_on) {
    if (devices != std::set<std::string>{"cpu"}) used.insert(devices.begin(), devices.end());
  }
  return used.empty() ? "cpu" : joined(used, "+");
}

/// The nodes that `starling launch` left out, each with the reason. Nothing without launch.
std::optional<Json> left_out_nodes() {
  const char* text = std::getenv(left_out_variable);
  if (text == nullptr) return std::nullopt;
  Json nodes = Json::array();
  std::istringstream lines(text);
  for (std::string host, reason;
       std::getline(std::getline(lines >> std::ws, host, '\t'), reason);) {
    nodes.push_back({{"host", host}, {"reason", reason}});
  }
  return nodes;
}

/// Joins what all ranks did: where their operations ran, their efforts, and what they timed.
void gather_work(const World& world, const Dispatcher& device, const EffortTotals& efforts,
                 RunSummary& summary) {
  ByteWriter mine;
  const auto& ran_on = device.ran_on();
  mine.put(Index{std::ssize(ran_on)});
  for (const auto& [operation, name] : ran_on) {
    mine.put_all(operation);
    mine.put_all(name);
  }
  mine.put(Index{std::ssize(efforts)});
  for (const auto& [kind, total] : efforts) {
    mine.put_all(kind);
    mine.put(total);
  }
  const auto timed = simulated() != nullptr ? simulated()->timed : std::set<std::string>();
  mine.put(Index{std::ssize(timed)});
  for (const std::string& kind : timed) mine.put_all(kind);
  const Bytes all = world.gather(mine.take());
  for (ByteReader reader(all); !reader.done();) {
    for (auto left = reader.get<Index>(); left > 0; --left) {
      const std::string operation = reader.get_string();
      summary.ran_on[operation].insert(reader.get_string());
    }
    for (auto left = reader.get<Index>(); left > 0; --left) {
      EffortTotal& sum = summary.efforts[reader.get_string()];
      const auto more = reader.get<EffortTotal>();
      sum = {sum.units + more.units, sum.seconds + more.seconds};
    }
    for (auto left = reader.get<Index>(); left > 0; --left)
      summary.timed.insert(reader.get_string());
  }
}

}  // namespace

RunSummary summarize(const std::string& command, const Job& job, const Dispatcher& device,
                     const EffortTotals& efforts, double started) {
  RunSummary summary{command, device.name(), job.threads, seconds_now() - started};
  summary.phases = job.world.gather(std::array<PhaseSeconds, 1>{phase_seconds()});
  gather_work(job.world, device, efforts, summary);
  // The NPU's commands compute on an array of their own, and report that themselves.
  constexpr std::string_view own = "/ran_on/";
  for (const auto& [key, value] : job.report.values()) {
    const auto* name = std::get_if<std::string>(&value);
    if (key.starts_with(own) && name != nullptr) summary.ran_on[key.substr(own.size())] = {*name};
  }
  return summary;
}

std::string json_string(const std::string& text) {
  return dump(text);
}

std::string json_line(const std::string& command, double seconds, const Report& report) {
  Json json{
      {"command", command}, {"version", STARLING_VERSION}, {"backend", "cpu"},        {"ranks", 1},
      {"threads", 1},       {"seconds", seconds},          {"ran_on", Json::object()}};
  add_keys(json, report);
  return dump(json) + '\n';
}

void print_json(const RunSummary& summary, const Report& report, const Print& print) {
  Json json{{"command", summary.command},     {"version", STARLING_VERSION},
            {"backend", summary.backend},     {"simd", simd_target()},
            {"ranks", summary.phases.size()}, {"threads", summary.threads},
            {"seconds", summary.seconds},     {"ran_on", Json::object()}};
  if (const auto nodes = left_out_nodes()) json["left_out"] = *nodes;
  if (const Simulation* simulation = simulated()) {
    json["simulated"] = true;
    json["board"] = simulation->board;
    json["slowdown"] = simulation->slowdown;
    json["timed"] = summary.timed;
  }
  for (const auto& [kind, total] : summary.efforts) {
    json["efforts"][kind] = {{"units", total.units}, {"seconds", total.seconds}};
  }
  for (const auto& [operation, devices] : summary.ran_on) {
    json["ran_on"][operation] = joined(devices, "+");
  }
  add_keys(json, report);
  for (std::size_t phase = 0; phase < phase_names.size(); ++phase) {
    for (const PhaseSeconds& rank : summary.phases) {
      json["phases"][std::string(phase_names.at(phase))].push_back(rank.at(phase));
    }
  }
  std::string text = dump(json);
  text.pop_back();
  for (const Report::List& list : report.lists()) {
    if (list.key.empty()) continue;
    text += ',' + json_string(list.key) + ":[";
    for (std::size_t at = 0; at < list.size; ++at) {
      append(text, (at > 0 ? "," : "") + dump(item_of(list, at)), print);
    }
    text += ']';
  }
  print(text + "}\n");
}

void print_text(const RunSummary& summary, const Report& report, bool quiet, const Print& print) {
  std::string text;
  bool said = !report.lines().empty();
  for (std::size_t place = 0; place <= report.lines().size(); ++place) {
    for (const Report::List& list : report.lists()) {
      if (!list.key.empty() || list.place != place) continue;
      said = true;
      for (std::size_t at = 0; at < list.size; ++at) {
        append(text, std::get<std::string>(list.item(at)) + '\n', print);
      }
    }
    if (place < report.lines().size()) text += report.lines()[place] + '\n';
  }
  if (!said) {
    for (const auto& [key, value] : report.values()) {
      const auto* words = std::get_if<std::string>(&value);
      text += fmt::format("{}: {}\n", key, words != nullptr ? *words : dump(json_of(value)));
    }
  }
  if (simulated() != nullptr) text += "The times and rates here are simulated, not measured.\n";
  if (!summary.timed.empty()) {
    text += fmt::format("Timed on this machine, and so different in each run: {}.\n",
                        joined(summary.timed, ", "));
  }
  if (quiet) return print(text);
  std::string absent;
  for (const Json& node : left_out_nodes().value_or(Json::array())) {
    absent += (absent.empty() ? "; left out: " : ", ") + node["host"].get<std::string>();
  }
  print(text + fmt::format("{:.2f} s on {} of {} ({}, {}){}\n", summary.seconds,
                           counted(std::ssize(summary.phases), "rank"),
                           counted(summary.threads, "thread"), devices_used(summary), simd_target(),
                           absent));
}

}  // namespace starling
