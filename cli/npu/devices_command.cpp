#include <fmt/format.h>

#include <starling/text.hpp>

#include "commands.hpp"
#include "npu/chip.hpp"

namespace starling {
namespace {

std::string kibibytes(Index bytes) {
  return bytes % 1024 == 0 ? fmt::format("{} KiB", bytes / 1024) : fmt::format("{} B", bytes);
}

std::string summary_of(const npu::Chip& chip, const npu::TileKind& kind) {
  std::vector<std::string> parts;
  parts.reserve(kind.memories.size() + chip.gateways.size() + 1);
  for (const npu::Memory& memory : kind.memories) {
    parts.push_back(kibibytes(memory.bytes) + " " + memory.name);
  }
  if (kind.role == npu::Role::interface) {
    for (const npu::Gateway& gateway : chip.gateways) {
      parts.push_back(fmt::format("{} in {} columns with {} reads and {} writes", gateway.name,
                                  gateway.columns.size(), gateway.reads, gateway.writes));
    }
  } else if (chip.has_streams()) {
    parts.push_back(fmt::format("{} movers in and {} out", kind.movers_in, kind.movers_out));
  }
  std::vector<std::string> rates;
  rates.reserve(kind.arithmetic.size());
  for (const auto& [type, arithmetic] : kind.arithmetic) {
    rates.push_back(fmt::format("{} {}", type, arithmetic.macs_per_cycle));
  }
  return fmt::format("  {} {} tiles: {}{}{}", chip.columns * std::ssize(kind.rows), kind.name,
                     joined(parts, ", "),
                     rates.empty() ? "" : "; MACs a cycle: ", joined(rates, ", "));
}

void describe_chip(Report& report, const std::string& key, const npu::Chip& chip) {
  report.add(key + "/name", chip.name);
  report.add(key + "/description", chip.description);
  report.add(key + "/columns", Index{chip.columns});
  report.add(key + "/rows", Index{chip.rows});
  report.add(key + "/cores", Index{std::ssize(chip.tiles(npu::Role::compute))});
  report.add(key + "/clock_ghz", chip.clock_ghz);
  report.say(fmt::format("{}: {}{}{} columns of {} tiles at {} GHz", chip.name, chip.description,
                         chip.description.empty() ? "" : "; ", chip.columns, chip.rows,
                         chip.clock_ghz));
  std::vector<std::string> types;
  for (const npu::TileKind& kind : chip.kinds) {
    report.say(summary_of(chip, kind));
    for (const auto& [type, arithmetic] : kind.arithmetic) types.push_back(type);
  }
  report.add(key + "/types", types);
}

class DevicesCommand final : public App {
 public:
  Description describe() const override {
    return {.name = "npu devices",
            .summary = "List the modelled tile arrays, or check a device file",
            .example = "starling npu devices phoenix --print > mine.toml",
            .computes = false};
  }

  void declare(Options& options) override {
    options.add_optional_argument("DEVICE", device_, "Only this one: a name or a device file");
    options.add_flag("print", print_, "Print its file, as the start of one of your own");
  }

  void run(Job& job) override {
    if (!job.world.is_root()) return;
    if (print_) {
      if (device_.empty()) throw InputError("--print needs a DEVICE, such as phoenix");
      std::string text = npu::chip_text(device_);
      npu::parse_chip(text, device_);
      job.report.add("file", text);
      if (text.ends_with('\n')) text.pop_back();
      return job.report.say(text);
    }
    int number = 0;
    for (const std::string& name : device_.empty() ? npu::built_in_chips() : std::vector{device_}) {
      describe_chip(job.report, fmt::format("/devices/{}", number++), npu::load_chip(name));
    }
  }

 private:
  std::string device_;
  bool print_ = false;
};

}  // namespace

std::unique_ptr<App> make_npu_devices_command() {
  return std::make_unique<DevicesCommand>();
}

}  // namespace starling
