#include "launch/launch.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <set>

#include <starling/text.hpp>

#include "cluster/session.hpp"
#include "core/job_record.hpp"
#include "launch/slurm.hpp"
#include "launch/supervisor.hpp"

namespace starling::launch {
namespace {

constexpr auto playbook_hosts = "/etc/starling/hosts";

class Launch final : public App {
 public:
  explicit Launch(Words commands) : commands_(std::move(commands)) {}

  Description describe() const override {
    return {.name = "launch",
            .summary = "Run a job on the nodes that answer, and see it through a node's loss",
            .example = "starling launch --hosts hosts -- stars andromeda.tif --catalog stars.csv",
            .computes = false};
  }

  void declare(Options& options) override {
    Option& command = options.add_remaining_arguments(
        "COMMAND", words_,
        "After --, a command of Starling's, your own app or any MPI program, with its arguments");
    settings_.network.declare(options, std::string("a Slurm job's nodes, or ") + playbook_hosts);
    options
        .add("ranks", settings_.ranks, "N",
             "Ranks in all (default: the hosts' slots, or one a node)")
        .within(1, 65536);
    options.add("ranks-per-node", settings_.ranks_per_node, "N", "Ranks on each node")
        .within(1, 1024);
    options.add("restarts", settings_.restarts, "N", "How often to start again after a fault")
        .within(0, 10000);
    options.add_flag("no-checkpoint", no_checkpoint_,
                     "Add no checkpoint to a command that has none");
    options.add_flag("list", list_, "Run nothing, and list the nodes that would take a job").store =
        [&](const Option&, const std::string&) {
          list_ = true;
          command.kind = Option::Kind::optional_argument;
        };
    options.add_flag("json", json_, "Give the command --json");
    options.add_flag("quiet", quiet_, "Print no warnings, and give an app --quiet");
  }

  void run(Job& job) override {
    require_no_launcher("launch");
    const Warn warn = [&](const std::string& message) {
      if (!quiet_) job.warn(message);
    };
    int status = 0;
    try {
      if (list_) {
        print_now(list_nodes(settings_.network, json_));
      } else {
        status = launch(warn);
      }
    } catch (const Interrupted& request) {
      status = 128 + request.signal;
    }
    std::exit(status);  // the report and the status are the job's, not the driver's
  }

 private:
  int launch(const Warn& warn) {
    const std::vector<HostEntry> hosts = settings_.network.read_hosts();
    Program program = find_program(words_, commands_);
    if (program.is_starling) {
      require_not_among(settings_.network.hosts, {words_.begin() + 1, words_.end()});
    }
    if (json_ && !program.has_option("--json")) program.add_options({"--json"});
    if (quiet_ && program.is_app) program.add_options({"--quiet"});
    std::string& interface = settings_.network.interface;
    if (interface.empty()) interface = variable("OMPI_MCA_btl_tcp_if_include");

    const App::Description abilities = program.abilities();
    program.converses = abilities.converses;
    std::optional<JobFolder> folder;
    if (!no_checkpoint_ && !program.has_option("--checkpoint") && abilities.resumes) {
      program.add_options({"--checkpoint=" + folder.emplace(program).checkpoint()});
    }
    const bool is_awaited = program.converses || isatty(STDOUT_FILENO) == 1;
    const bool holds_output = (program.is_starling && !is_awaited) || program.has_option("--json");
    settings_.app_talks = program.is_app && !program.has_option("--quiet");
    const int status = supervise(hosts, program, settings_, holds_output, warn);
    if (folder && status == 0) folder->discard();
    return status;
  }

  Words commands_;
  Words words_;
  LaunchSettings settings_;
  bool no_checkpoint_ = false;
  bool list_ = false;
  bool json_ = false;
  bool quiet_ = false;
};

}  // namespace

std::unique_ptr<App> make_launch_app(Words commands) {
  return std::make_unique<Launch>(std::move(commands));
}

void NetworkOptions::declare(Options& options, const std::string& usual) {
  options.add("hosts", hosts, "FILE",
              fmt::format("An MPI host file or an Ansible inventory (default: {})", usual));
  options.add("group", group, "NAME", "Only the hosts in this group of the inventory");
  options.add("interface", interface, "NAME",
              "The network interface or subnet for MPI (default: as configured, or SSH's)");
  options.add("patience", patience, "SECONDS", "The silence after which a node is lost")
      .within(1, 3600);
}

std::string NetworkOptions::host_file() const {
  return !hosts.empty() || is_in_allocation() ? hosts : playbook_hosts;
}

std::vector<HostEntry> NetworkOptions::read_hosts() const {
  if (hosts.empty() && is_in_allocation()) {
    if (!group.empty()) throw InputError("--group: Slurm's nodes have no groups; add --hosts");
    return allocated_hosts();
  }
  std::error_code absent;
  if (hosts.empty() && !std::filesystem::exists(playbook_hosts, absent)) {
    throw InputError("--hosts is missing; name an MPI host file or an Ansible inventory");
  }
  const std::string path = host_file();
  std::vector<HostEntry> entries = launch::read_hosts(path);
  if (group.empty()) return entries;
  std::set<std::string> groups;
  for (const HostEntry& host : entries) groups.insert(host.groups.begin(), host.groups.end());
  std::erase_if(entries,
                [&](const HostEntry& host) { return std::ranges::count(host.groups, group) == 0; });
  if (!entries.empty()) return entries;
  throw InputError(fmt::format("--group: {} has no host in '{}'; {}", path, group,
                               groups.empty() ? "only an inventory has groups"
                                              : fmt::format("it has {}", joined(groups, ", "))));
}

void print_now(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail_to("write to standard output");
  }
}

void clear_progress_bar() {
  if (isatty(STDERR_FILENO) == 1) std::fputs("\r\033[J", stderr);
}

void require_no_launcher(const std::string& command) {
  if (under_launcher()) throw InputError(command + " starts MPI itself; run it without mpirun");
}

}  // namespace starling::launch
