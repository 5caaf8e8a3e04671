#include <fmt/core.h>

#include <starling/app.hpp>

#include "backends.hpp"
#include "cluster/session.hpp"
#include "command_line.hpp"
#include "console.hpp"
#include "core/output_file.hpp"
#include "help.hpp"
#include "summary.hpp"

namespace starling {
namespace {

using Words = std::vector<std::string>;

struct CommonOptions {
  std::string backend = "cpu";
  std::optional<int> threads;
  std::uint64_t seed = 1;
  bool json = false;
  bool quiet = false;
  bool help_or_version = false;

  /// Returns how many options it added.
  std::size_t declare(Options& options) {
    const std::size_t before = options.all().size();
    options.add("backend", backend, "NAME", "Where each node computes: " + backend_names());
    options.add("threads", threads, "N", "Threads a rank (default: its share of the host's cores)")
        .within(1, 1024);
    options.add("seed", seed, "N", "Seed of everything random").at_least(0);
    options.add_flag("json", json, "Print one JSON object and nothing else");
    options.add_flag("quiet", quiet, "Print only results and errors");
    options.add_flag("help", help_or_version, "Show this help");
    options.add_flag("version", help_or_version, "Show the version");
    return options.all().size() - before;
  }
};

/// One invocation of the program, on one rank.
class Invocation {
 public:
  Invocation(const World& world, Console& console) : world_(world), console_(console) {}

  void run_program(const App::Description& program, const std::vector<App*>& apps, Words words) {
    if (words.empty()) {
      throw InputError(fmt::format("no command given; see {} --help", program.name));
    }
    if (words[0] == "help") {
      words.erase(words.begin());
      words.emplace_back("--help");
    }
    Words names;
    for (App* app : apps) {
      names.push_back(app->describe().name);
      if (names.back() != words[0]) continue;
      return run_command(program.name + " " + words[0], *app, {words.begin() + 1, words.end()});
    }
    if (answer_question({words[0]}, [&] { return program_help(program, apps); })) return;
    if (words[0].starts_with("--") && std::ranges::find_first_of(words, names) != words.end()) {
      throw InputError(fmt::format("the command comes first, and {} after it", words[0]));
    }
    throw InputError(fmt::format("'{}' is not a command; {}", words[0],
                                 hint_for(words[0], names, program.name)));
  }

  void run_command(const std::string& command, App& app, const Words& words) {
    Options options;
    CommonOptions common;
    app.declare(options);
    const std::size_t common_count = common.declare(options);
    const auto help = [&] { return command_help(command, app.describe(), options, common_count); };
    if (answer_question(words, help)) return;
    parse_command_line(words, options, command);
    run_job(app, common);
  }

 private:
  /// Prints the help or the version if `words` ask for it, whatever else they say.
  bool answer_question(const Words& words, const std::function<std::string()>& help) {
    for (const std::string& word : words) {
      if (word == "--") break;
      if (word != "--help" && word != "-h" && word != "--version") continue;
      if (world_.is_root()) {
        console_.print(word == "--version" ? "starling " STARLING_VERSION "\n" : help());
      }
      return true;
    }
    return false;
  }

  void run_job(App& app, const CommonOptions& common) {
    const double started = seconds_now();
    start_timeline();
    const int threads = take_cores(world_, common.threads.value_or(0));
    const bool talks = world_.is_root() && !common.quiet;
    Dispatcher device(start_backend(common.backend));
    Progress progress(world_, [&](const Progress::State& state) {
      if (talks) console_.show(state);
    });
    Report report;
    const auto warn = [&](const std::string& message) {
      if (talks) console_.tell("warning", message);
    };
    Job job{world_, device, progress, report, threads, common.seed, warn};
    app.run(job);
    const RunSummary summary = summarize(app.describe().name, job, device, started);
    if (!world_.is_root()) return;
    console_.print(common.json ? as_json(summary, report) : as_text(summary, report, common.quiet));
  }

  const World& world_;
  Console& console_;
};

int invoke(const std::string& program, const std::function<void(Invocation)>& body) {
  remove_unfinished_files_on_signal();
  Console console(program);
  return run_session(
      [&](const World& world) {
        body({world, console});
      },
      [&](const std::string& message) { console.tell("error", message); });
}

}  // namespace

int run(int argc, char** argv, App& app) {
  const std::string name = app.describe().name;
  return invoke(name, [&](Invocation call) {
    call.run_command(name, app, {argv + 1, argv + argc});
  });
}

int run(int argc, char** argv, const App::Description& program, const std::vector<App*>& apps) {
  return invoke(program.name, [&](Invocation call) {
    call.run_program(program, apps, {argv + 1, argv + argc});
  });
}

}  // namespace starling
