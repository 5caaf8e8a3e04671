#include <fmt/core.h>

#include <starling/input_file.hpp>
#include <starling/memory.hpp>
#include <starling/text.hpp>
#include <starling/timeline.hpp>

#include "cluster/trace.hpp"
#include "commands.hpp"
#include "npu/graph_file.hpp"
#include "runtime/npu_report.hpp"

namespace starling {
namespace {

/// NAME=VALUE, as typed.
using Settings = std::vector<std::pair<std::string, std::string>>;

Options::Parser setting_parser(Settings& settings) {
  return [&settings](const std::string& text) {
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos || equals + 1 == text.size()) {
      throw InputError(fmt::format("'{}' is not a name, '=' and a value", text));
    }
    const std::string name = text.substr(0, equals);
    if (std::ranges::count(settings, name, &Settings::value_type::first) > 0) {
      throw InputError(fmt::format("'{}' is given twice", name));
    }
    settings.emplace_back(name, text.substr(equals + 1));
  };
}

std::vector<double> parse_parameters(std::string_view text) {
  std::vector<double> values;
  try {
    for (const std::string_view part : split(text, ",")) values.push_back(parse_real(part));
  } catch (const InputError& error) {
    throw InputError(fmt::format("--set: {}", error.what()));
  }
  return values;
}

/// The graph's arrays, read from files and written to files one launch at a time.
class ArrayFiles {
 public:
  ArrayFiles(const npu::Graph& graph, const Settings& inputs, const Settings& outputs)
      : graph_(graph) {
    for (const auto& [name, path] : inputs) add_input(array_named("--input", name), path);
    for (const npu::Transfer& read : graph.reads) {
      const npu::Array& array = graph.arrays[std::size_t(read.array)];
      if (inputs_.contains(read.array) || array.cleared || is_written(read.array)) continue;
      throw InputError(
          fmt::format("the graph reads array '{0}'; add --input {0}=FILE", array.name));
    }
    for (const auto& [name, path] : outputs) {
      const npu::ArrayId array = array_named("--output", name);
      if (!is_written(array)) {
        throw InputError(fmt::format("--output: the graph never writes array '{}'", name));
      }
      outputs_.try_emplace(array, path);
    }
    double bytes = 0;
    for (const npu::Array& array : graph.arrays) bytes += static_cast<double>(array.bytes);
    if (bytes > static_cast<double>(available_memory())) {
      throw InputError(fmt::format("the arrays take {}, more than is free; add --timing-only",
                                   size_text(bytes)));
    }
    for (const npu::Array& array : graph.arrays)
      arrays_.emplace_back(narrow<std::size_t>(array.bytes));
  }

  Index launches() const { return launches_; }

  /// An input that holds a single array serves every launch.
  void load(Index number, npu::Launch& launch) {
    const PhaseScope phase(Phase::read);
    for (std::size_t index = 0; index < arrays_.size(); ++index) {
      Bytes& bytes = arrays_[index];
      launch.outputs[npu::ArrayId(index)] = bytes;
      if (const auto input = inputs_.find(npu::ArrayId(index)); input != inputs_.end()) {
        input->second.read_at(number * std::ssize(bytes) % input->second.size(), bytes);
      } else {
        std::ranges::fill(bytes, std::byte{});
      }
    }
  }

  void store() {
    const PhaseScope phase(Phase::write);
    for (auto& [array, file] : outputs_) file.write(arrays_[std::size_t(array)]);
  }

  void commit() {
    for (auto& [array, file] : outputs_) file.commit();
  }

 private:
  npu::ArrayId array_named(const char* option, const std::string& name) const {
    const auto found = std::ranges::find(graph_.arrays, name, &npu::Array::name);
    if (found == graph_.arrays.end()) {
      throw InputError(fmt::format("{}: the graph has no array '{}'", option, name));
    }
    return npu::ArrayId(found - graph_.arrays.begin());
  }

  bool is_written(npu::ArrayId array) const {
    return std::ranges::count(graph_.writes, array, &npu::Transfer::array) > 0;
  }

  void add_input(npu::ArrayId id, const std::string& path) {
    const npu::Array& array = graph_.arrays[std::size_t(id)];
    const Index size = inputs_.try_emplace(id, path).first->second.size();
    const Index count = size / array.bytes;
    if (size % array.bytes != 0 || (count > 1 && launches_ > 1 && count != launches_)) {
      throw InputError(fmt::format(
          "{} has {} bytes, but array '{}' takes {} raw bytes for each launch{}", path, size,
          array.name, array.bytes, launches_ > 1 ? fmt::format(" of {}", launches_) : ""));
    }
    launches_ = std::max(launches_, count);
  }

  const npu::Graph& graph_;
  std::map<npu::ArrayId, InputFile> inputs_;
  std::map<npu::ArrayId, OutputFile> outputs_;
  std::vector<Bytes> arrays_;
  Index launches_ = 1;
};

void report_resources(Report& report, const npu::Mapping& mapping) {
  report.add("device", mapping.chip.name);
  report.add("backend", "npu:" + mapping.chip.name);
  const auto add_tile = [&](const std::string& key, npu::Tile tile) {
    report.add(key + "/column", Index{tile.column});
    report.add(key + "/row", Index{tile.row});
  };
  for (std::size_t k = 0; k < mapping.kernels.size(); ++k) {
    const std::string key = fmt::format("/kernels/{}", k);
    report.add(key + "/name", mapping.graph.kernels[k].name);
    add_tile(key, mapping.kernels[k].tile);
  }
  for (std::size_t k = 0; k < mapping.ledger.size(); ++k) {
    const auto& [tile, resource, used, available, users] = mapping.ledger[k];
    const std::string key = fmt::format("/ledger/{}", k);
    add_tile(key, tile);
    report.add(key + "/resource", resource);
    report.add(key + "/used", used);
    report.add(key + "/available", available);
    report.add(key + "/users", users);
  }
  report.say(fmt::format("{} fits {}", mapping.graph.name, mapping.chip.name));
  for (std::string& line : npu::ledger_lines(mapping)) report.say(std::move(line));
}

class MapCommand final : public App {
 public:
  Description describe() const override {
    return {"npu map", "Place a graph on a tile array, report its resources and simulate it",
            "starling npu map examples/npu/color-detect.toml --device phoenix --layout detect.svg"};
  }

  void declare(Options& options) override {
    options.add_argument("GRAPH", path_, "A graph file");
    declare_device(options, device_);
    options.add_repeated("input", setting_parser(inputs_), "ARRAY=FILE",
                         "An array's raw bytes, for one launch or several in a row");
    options.add_repeated("output", setting_parser(outputs_), "ARRAY=FILE",
                         "Write an array there after each launch");
    options.add_repeated("set", setting_parser(parameters_), "KERNEL=X,Y",
                         "A kernel's run-time parameters");
    options.add_flag("timing-only", timing_only_, "Move no bytes (the default without files)");
    options.add("layout", layout_, "FILE.svg", "Draw the placement");
  }

  void run(Job& job) override {
    if (!job.world.is_root()) return;
    if (timing_only_ && !outputs_.empty()) {
      throw InputError("--timing-only computes nothing, so leave it or --output out");
    }
    const std::unique_ptr<OutputFile> layout = open_layout(layout_);
    const bool computes = !timing_only_ && !(inputs_.empty() && outputs_.empty());
    npu::TileArray array(npu::load_chip(device_), {tracing(), !computes});
    const auto mapping = std::make_shared<const npu::Mapping>(map_graph(array.chip()));
    std::optional<ArrayFiles> files;
    if (computes) files.emplace(mapping->graph, inputs_, outputs_);

    for (Index number = 0; number < (files ? files->launches() : 1); ++number) {
      npu::Launch launch = array.launch();
      for (const auto& [kernel, text] : parameters_)
        launch.parameters[kernel] = parse_parameters(text);
      if (files) files->load(number, launch);
      array.run(mapping, launch);
      if (files) files->store();
    }

    report_resources(job.report, *mapping);
    report_arrays(job, job.world.first(1), array, layout.get());
    job.report.add("timing_only", !computes);
    if (!files) return job.report.say("Timing only: nothing was computed");
    job.report.add("/ran_on/graph", "npu:" + array.chip().name);
    files->commit();
  }

 private:
  npu::Mapping map_graph(const npu::Chip& chip) const {
    npu::Graph graph = npu::load_graph(path_, chip);
    if (graph.name.empty()) graph.name = path_;
    try {
      return npu::map(std::move(graph), chip);
    } catch (const InputError& error) {
      throw InputError(path_ + ": " + error.what());
    }
  }

  std::string path_;
  std::string device_ = "phoenix";
  Settings inputs_;
  Settings outputs_;
  Settings parameters_;
  bool timing_only_ = false;
  std::string layout_;
};

}  // namespace

std::unique_ptr<App> make_npu_map_command() {
  return std::make_unique<MapCommand>();
}

}  // namespace starling
