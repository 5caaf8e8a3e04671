#include "commands.hpp"

#include <fmt/format.h>
#include <omp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstring>
#include <ctime>
#include <filesystem>

#include <starling/memory.hpp>
#include <starling/output_file.hpp>
#include <starling/text.hpp>

#include "compute/devices.hpp"
#include "core/job_record.hpp"
#include "program_files.hpp"
#include "simulate/board_file.hpp"
#include "simulate/platform.hpp"

namespace starling {
namespace {

namespace fs = std::filesystem;

/// Of the best of some single-precision products on one core, by processor time, which a busy
/// machine does not stretch.
double measure_core_gflops() {
  constexpr Index size = 384;
  omp_set_num_threads(1);
  const auto cpu = make_cpu_device();
  const Grid<float> a(size, size, 1);
  Grid<float> c(size, size);
  std::clock_t fastest = CLOCKS_PER_SEC * 60;
  for (int repeat = 0; repeat < 30; ++repeat) {
    const std::clock_t started = std::clock();
    cpu->run(MatrixProduct<float>{a.view(), a.view(), c.view()});
    fastest = std::min(fastest, std::clock() - started);
  }
  return 2e-9 * size * size * size * CLOCKS_PER_SEC / static_cast<double>(fastest + 1);
}

/// A path at which the program that this process becomes can read `text`. It leaves nothing behind.
std::string file_in_memory(const std::string& text) {
  const int descriptor = memfd_create("starling", 0);
  if (descriptor < 0 || write(descriptor, text.data(), text.size()) != std::ssize(text)) {
    throw Error(fmt::format("cannot describe the platform to SimGrid: {}", std::strerror(errno)));
  }
  return fmt::format("/proc/self/fd/{}", descriptor);
}

class Simulate final : public App {
 public:
  Description describe() const override {
    return {.name = "simulate",
            .summary = "Run a command on simulated stacks of boards, under SimGrid",
            .example = "starling simulate --nodes 8 -- matmul --size 2000",
            .computes = false};
  }

  void declare(Options& options) override {
    options.add_remaining_arguments(
        "COMMAND", command_,
        "A command that computes, or the path of your own app, with its options");
    options.add("nodes", platform_.nodes, "N", "Boards, each with one rank").within(1, 1024);
    options.add_repeated(
        "board", [this](const std::string& name) { boards_.push_back(BoardFile::load(name)); },
        "NAME|FILE",
        BoardFile::built_in_names() + " (default: the first); several take turns among the nodes");
    options.add("costs", costs_, "FILE.toml", "What the efforts that your own app states cost");
    options.add("threads", threads_, "N", "Cores that a board uses").within(1, 1024);
    options.add("stack-size", platform_.stack_size, "N", "Boards on one switch").within(1, 1024);
    options
        .add("uplinks", platform_.uplinks, "N", "Cables from a stack to the switch that joins all")
        .within(1, 1024);
    options.add("link-mbits", link_mbits_, "RATE", "Of each cable, each way (default: the board's)")
        .within(1, 1e6);
    options.add("latency-us", platform_.latency_us, "TIME", "Between two boards of a stack")
        .within(0, 1e6);
    options
        .add("core-gflops", core_gflops_, "RATE",
             "What `matmul --size 1000 --threads 1` reaches on a board; scales all its costs")
        .within(0.01, 1e4);
    options
        .add("slowdown", slowdown_, "FACTOR",
             "Time all work on this machine, and take a board's core to be so much slower")
        .within(1e-3, 1e6);
    options.add("platform-out", platform_out_, "FILE.xml", "Save the description, for smpirun");
    options.add_flag("json", json_, "Print one JSON object and nothing else");
    options.add_flag("quiet", quiet_, "Print only results and errors");
  }

  void run(Job& job) override {
    if (job.world.size() > 1) throw InputError("simulate starts its own ranks; leave out mpirun");
    fs::path apps = module_folder() / "libstarling_simulated.so";
    if (!fs::exists(apps) || !fs::exists(STARLING_SMPIMAIN)) {
      throw Error(
          "simulate needs SimGrid; on a PC, install libsimgrid-dev and build Starling there");
    }
    std::vector<std::string> command = command_;
    if (command.size() > 1 && fs::path(command[0]).filename() == "starling") {
      command.erase(command.begin());
    }
    if (const fs::path first = command[0];
        first.extension() == ".py" || first.stem() == "python" || first.stem() == "python3") {
      throw InputError("a Python app cannot be simulated; only commands and C++ apps can");
    }
    const bool is_users = command[0].find('/') != std::string::npos;
    if (is_users) apps = simulated_twin_of(command[0]);
    if (!is_users) require_app(command[0]);
    add_options(command);
    if (is_users) command.erase(command.begin());
    describe_boards(is_users);
    require_room_for(apps);
    if (!platform_out_.empty()) write_platform();
    setenv("STARLING_SIMULATED_LIBRARY", apps.c_str(), 1);
    // The binding of symbols would be charged to whichever call comes first.
    setenv("LD_BIND_NOW", "1", 1);
    // Each rank runs a copy of the library, which cannot find the other modules from where it is.
    prepend_to_path("LD_LIBRARY_PATH", module_folder());
    std::vector<std::string> words = simulator_words(apps);
    // The mark keeps SimGrid from taking a word such as --help for its own. `starling::run` drops
    // it.
    for (const std::string& word : command) words.push_back("=" + word);
    become(words, "install libsimgrid-dev");
  }

 private:
  /// In the form that cluster/simulation/board.cpp reads.
  void describe_boards(bool is_users) {
    if (slowdown_ && !costs_.empty()) {
      throw InputError("--slowdown times all work on this machine; leave out --costs");
    }
    if (boards_.empty()) boards_.push_back(BoardFile::load("nanopi-m1-plus"));
    const Costs nanopi = load_costs(costs_);
    const double host_gflops = slowdown_ ? 0 : measure_core_gflops();
    const bool times_the_rest = slowdown_ || (is_users && costs_.empty());
    // A huge page for each rank's smallest buffer would be most of the memory of many nodes.
    if (!times_the_rest) prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    std::string text;
    for (const BoardFile& board : boards_) {
      const Costs costs = board.own(nanopi);
      const double gflops = 2e-9 / costs.at("kernel_product_f32");
      const double speed = core_gflops_.value_or(gflops) / gflops;
      const double slowdown = slowdown_.value_or(host_gflops / (speed * gflops));
      text += fmt::format("{}\n{} {} {} {:d}", board.name, 1e6 * board.memory_mb,
                          1e9 * board.memory_gb_per_s * speed, slowdown, times_the_rest);
      for (const auto& [kind, seconds] : slowdown_ ? Costs() : costs) {
        text += fmt::format(" {} {}", kind, seconds / speed);
      }
      text += '\n';
      platform_.link_mbits.push_back(link_mbits_.value_or(board.link_mbits));
    }
    setenv("STARLING_BOARDS", text.c_str(), 1);
    platform_.uplink_mbits =
        link_mbits_.value_or(std::max(std::ranges::max(platform_.link_mbits), 1000.0));
  }

  /// SimGrid aborts if it lacks memory, or room for a copy of the library.
  void require_room_for(const fs::path& apps) const {
    const double needed = 50e6 + 0.6e6 * platform_.nodes;
    if (const auto room = static_cast<double>(available_memory()); needed > room) {
      throw Error(fmt::format("{} nodes need {} to start, and this machine has {}; use fewer",
                              platform_.nodes, size_text(needed), size_text(room)));
    }
    const auto copies = static_cast<double>(fs::file_size(apps)) + 1e5 * platform_.nodes;
    if (static_cast<double>(fs::space(fs::temp_directory_path()).available) < copies) {
      throw Error(fmt::format("the simulator needs {} in {}; make room, or set TMPDIR",
                              size_text(copies), fs::temp_directory_path().string()));
    }
  }

  void write_platform() const {
    if (extension_of(platform_out_) != ".xml") {
      throw InputError(fmt::format("--platform-out: end the name {} in .xml", platform_out_));
    }
    require_not_among(platform_out_, command_);
    OutputFile file(platform_out_);
    file.write(platform_.xml());
    file.commit();
  }

  std::vector<std::string> simulator_words(const fs::path& apps) const {
    return {STARLING_SMPIMAIN, apps, "--log=root.thres:error", "--cfg=smpi/privatization:dlopen",
            "--cfg=smpi/tmpdir:" + fs::temp_directory_path().string(),
            fmt::format("--cfg=smpi/np:{}", platform_.nodes),
            "--cfg=smpi/hostfile:" + file_in_memory(platform_.host_file()),
            "--cfg=smpi/coll-selector:ompi", "--cfg=surf/precision:1e-9",
            "--cfg=network/model:SMPI",
            // Of a full Ethernet frame's 1538 bytes on the wire, TCP carries 1448.
            "--cfg=smpi/bw-factor:0:0.9415", "--cfg=smpi/lat-factor:0:1",
            "--cfg=network/crosstraffic:0",
            // The ranks charge themselves for computing and for polling.
            "--cfg=smpi/simulate-computation:no", "--cfg=smpi/iprobe:0", "--cfg=smpi/test:0",
            file_in_memory(platform_.xml())};
  }

  static void require_app(const std::string& name) {
    std::vector<std::string> names;
    for (const auto& command : computing_commands()) names.push_back(command->describe().name);
    if (std::ranges::count(names, name) > 0 || name.starts_with('-')) return;
    throw InputError(
        fmt::format("'{}' is not a command that can be simulated; use one of {}, or the path of "
                    "your own app, such as ./{}",
                    name, joined(names, ", "), name));
  }

  /// The library that `starling_add_app` builds beside a user's app.
  static fs::path simulated_twin_of(const std::string& program) {
    std::error_code absent;
    const fs::path app = fs::canonical(program, absent);
    if (absent) throw InputError(fmt::format("cannot simulate {}: there is no such file", program));
    fs::path twin = app.string() + ".simulated";
    if (fs::exists(twin, absent)) return twin;
    throw InputError(fmt::format(
        "cannot simulate {}: {} is missing; install libsimgrid-dev, and build the app with "
        "starling_add_app in its CMakeLists.txt",
        program, twin.filename().string()));
  }

  void add_options(std::vector<std::string>& words) const {
    const auto given = [&](const std::string& option) {
      return std::ranges::any_of(command_, [&](const std::string& word) {
        return word == option || word.starts_with(option + "=");
      });
    };
    if (given("--backend"))
      throw InputError("simulate models the boards' CPUs; leave out --backend");
    const auto add = [&](const std::string& option, const std::string& value) {
      if (!given(option)) words.insert(std::ranges::find(words, "--"), option + value);
    };
    add("--threads", fmt::format("={}", threads_));
    if (json_) add("--json", "");
    if (quiet_) add("--quiet", "");
  }

  std::vector<std::string> command_;
  Platform platform_;
  int threads_ = 4;
  std::vector<BoardFile> boards_;
  std::string costs_;
  std::optional<double> link_mbits_;
  std::optional<double> core_gflops_;
  std::optional<double> slowdown_;
  std::string platform_out_;
  bool json_ = false;
  bool quiet_ = false;
};

}  // namespace

std::unique_ptr<App> make_simulate_command() {
  return std::make_unique<Simulate>();
}

}  // namespace starling
