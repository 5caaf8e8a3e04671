// `starling bench` is written in Python, in bench/sweep. This declares its options, so that they
// are checked, listed and completed as any command's are, and then becomes that program.
#include "commands.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <map>

#include <starling/error.hpp>

#include "program_files.hpp"

namespace starling {
namespace {

// Debian's modules are installed for Debian's interpreter, whatever else is on the PATH.
constexpr const char* system_python = "/usr/bin/python3";

[[noreturn]] void become_sweep(const std::vector<std::string>& arguments) {
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  prepend_to_path("PYTHONPATH", python_folder());
  const char* chosen = std::getenv("STARLING_PYTHON");
  const std::string python = chosen != nullptr ? chosen : system_python;
  // -P keeps the working folder, where a user may well have a bench.py, off the module path.
  std::vector<std::string> words{python, "-BPm", "bench.sweep", "--program=" + program};
  words.insert(words.end(), arguments.begin(), arguments.end());
  become(words, "install python3, or name another in STARLING_PYTHON");
}

class Bench final : public App {
 public:
  Description describe() const override {
    return {.name = "bench",
            .summary = "Time the apps over sizes, ranks, threads and backends, and draw a report",
            .example = "starling bench --preset phineas --quick --out results",
            .computes = false};
  }

  void declare(Options& options) override {
    const auto value = [&](const char* name, const char* what, const char* help) -> Option& {
      return options.add(name, values_[name], what, help);
    };
    const auto flag = [&](const char* name, const char* help) {
      options.add_flag(name, flags_[name], help);
    };
    options.add_optional_argument("SWEEP", values_["sweep"], "A TOML file of what to measure");
    value("preset", "NAME", "In place of a file: the PHINEAS cluster's three experiments")
        .one_of({"phineas"});
    value("out", "FOLDER", "For results.csv, results.json and report.html; a sweep resumes there");
    value("hosts", "FILE", "Run on these nodes: an MPI host file or an Ansible inventory");
    flag("simulate", "Run on simulated stacks of boards, a rank a node");
    flag("quick", "Use the small sizes, and two repeats");
    value("compare", "FOLDER", "Set the results beside those of an earlier run");
    value("peer-python", "PROGRAM", "A Python that has PyTorch and REBOUND, to time them too");
    flag("fresh", "Measure everything again, in place of resuming");
    flag("dry-run", "List the points, and stop");
    flag("json", "Print one JSON object and nothing else");
    flag("quiet", "Print only results and errors");
  }

  void run(Job& job) override {
    if (job.world.size() > 1) throw InputError("bench starts its own ranks; leave out mpirun");
    std::vector<std::string> arguments;
    for (const auto& [name, value] : values_) {
      if (!value.empty()) arguments.push_back(fmt::format("--{}={}", name, value));
    }
    for (const auto& [name, given] : flags_) {
      if (given) arguments.push_back("--" + name);
    }
    become_sweep(arguments);
  }

 private:
  std::map<std::string, std::string> values_;
  std::map<std::string, bool> flags_;
};

}  // namespace

std::unique_ptr<App> make_bench_command() {
  return std::make_unique<Bench>();
}

}  // namespace starling
