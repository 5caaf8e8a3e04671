#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <ranges>

#include <starling/app.hpp>
#include <starling/bytes.hpp>
#include <starling/input_file.hpp>
#include <starling/output_file.hpp>
#include <starling/text.hpp>
#include <starling/timeline.hpp>

#include "backends/backend.hpp"
#include "cluster/events.hpp"
#include "cluster/session.hpp"
#include "cluster/trace.hpp"
#include "core/job_record.hpp"
#include "core/unfinished_files.hpp"
#include "runtime/command_line.hpp"
#include "runtime/common_options.hpp"
#include "runtime/console.hpp"
#include "runtime/help.hpp"
#include "runtime/job_runtime.hpp"
#include "runtime/json_text.hpp"
#include "runtime/supervision.hpp"
#include "summary.hpp"
#include "traced_device.hpp"

namespace starling {
namespace {

using Words = std::vector<std::string>;

/// A user's app opens its own files, so `output` may be none that the other words name.
void require_own_file(const std::string& output, Words words) {
  const auto own = std::ranges::find_if(words, [&](const std::string& word) {
    return word == output || (word.starts_with("--") && word.ends_with("=" + output));
  });
  if (own != words.end()) words.erase(own);
  require_not_among(output, words);
}

/// Those that the app has declared itself.
GivenOptions own_of(GivenOptions given, const CommandOptions& all) {
  for (const Option& option : all.options.all() | std::views::drop(all.own_count))
    given.erase(option.name);
  return given;
}

/// What decides the answer of an app that says nothing else: its own options as they were typed,
/// the seed, and the files that it has read. The names of its outputs do not.
std::uint64_t usual_fingerprint(const GivenOptions& own, std::uint64_t seed,
                                const JobFiles& files) {
  ByteWriter options;
  for (const auto& [name, values] : own) {
    if (files.writes(values.front())) continue;
    options.put_all(name);
    for (const std::string& value : values) options.put_all(value);
  }
  std::uint64_t hash = checksum(options.take(), seed);
  for (const std::string& path : files.inputs()) hash = fingerprint_of_file(path, hash);
  return hash;
}

/// One invocation of the program, on one rank.
class Invocation {
 public:
  Invocation(const World& world, Audience& console) : world_(world), console_(console) {}

  void run_program(const App::Description& program, const std::vector<App*>& apps, Words words) {
    if (words.empty()) {
      throw InputError(fmt::format("no command given; see {} --help", program.name));
    }
    if (words[0] == "help") {
      words.erase(words.begin());
      words.emplace_back("--help");
    }
    Words names;
    std::vector<App*> group;
    for (App* app : apps) {
      const std::string name = app->describe().name;
      names.push_back(name.substr(0, name.find(' ')));
      if (names.back() != words[0]) continue;
      if (name == words[0]) {
        return run_command(program.name + " " + name, *app, {words.begin() + 1, words.end()});
      }
      group.push_back(app);
    }
    if (!group.empty()) return run_group(program, group, words);
    if (answer_question({words[0]}, [&] { return program_help(program, apps); })) return;
    if (words[0].starts_with("--") && std::ranges::find_first_of(words, names) != words.end()) {
      throw InputError(fmt::format("the command comes first, and {} after it", words[0]));
    }
    throw InputError(fmt::format("'{}' is not a command; {}", words[0],
                                 hint_for(words[0], names, program.name)));
  }

  void run_command(const std::string& command, App& app, const Words& words) {
    CommandOptions all(app);
    const auto help = [&] {
      return command_help(command, app.describe(), all.options, all.common_count);
    };
    if (answer_question(words, help)) return;
    if (is_asked_for_abilities()) return console_.print(abilities_text(app.describe()), stdout);
    GivenOptions given = parse_command_line(words, all.options, command);
    if (world_.is_root()) {
      require_own_file(all.common.trace, words);
      require_own_file(all.common.layout, words);
    }
    run_job(app, all.common, own_of(std::move(given), all));
  }

  void run_with_options(App& app, const GivenOptions& given) {
    CommandOptions all(app);
    set_options(given, all.options, app.describe().name);
    run_job(app, all.common, own_of(given, all));
  }

 private:
  /// `words` start with the name that the commands of `group` share.
  void run_group(App::Description program, const std::vector<App*>& group, const Words& words) {
    Words names;
    for (App* app : group) {
      names.push_back(app->describe().name.substr(words[0].size() + 1));
      if (words.size() < 2 || names.back() != words[1]) continue;
      return run_command(program.name + " " + app->describe().name, *app,
                         {words.begin() + 2, words.end()});
    }
    program.example = group.back()->describe().example;
    if (answer_question(words, [&] { return program_help(program, group); })) return;
    throw InputError(fmt::format("{} is followed by one of {}", words[0], joined(names, ", ")));
  }

  /// Prints the help or the version if `words` ask for it, whatever else they say.
  bool answer_question(const Words& words, const std::function<std::string()>& help) {
    for (const std::string& word : words) {
      if (word == "--") break;
      if (word != "--help" && word != "-h" && word != "--version") continue;
      if (world_.is_root()) {
        console_.print(word == "--version" ? "starling " STARLING_VERSION "\n" : help(), stdout);
      }
      return true;
    }
    return false;
  }

  void run_job(App& app, const CommonOptions& common, const GivenOptions& own) {
    const App::Description description = app.describe();
    const bool talks = world_.is_root() && !common.quiet;
    const auto warn = [&](const std::string& message) {
      if (talks) console_.tell("warning", message);
    };
    // A rank must outlive a signal, or MPI would end the job before rank 0 has saved.
    if (!common.checkpoint.path.empty() && !world_.is_root()) defer_stop_signals(true);
    if (description.converses && !world_.is_root()) {
      defer_stop_signals(true);
      std::signal(SIGINT, SIG_IGN);
    }
    // Under `launch`, it is that which shows the progress.
    const Listener watcher(
        is_supervised() ? tell_supervisor(world_.rank()) : [&](const JobEvent& event) {
          const auto* state = std::get_if<Progress::State>(&event);
          if (state != nullptr && talks) console_.show(*state);
        });
    JobFiles files(common.json);
    std::optional<OutputFile> trace;
    stop_trace();  // of an earlier job that failed
    if (!common.trace.empty()) {
      if (world_.is_root()) trace.emplace(common.trace);
      start_trace(world_);
    }
    EffortRecord efforts;
    const double started = seconds_now();
    start_timeline();
    // A command that starts other programs must not hand them a narrowed set of cores.
    const int threads = description.computes ? take_cores(world_, common.threads.value_or(0)) : 1;
    Backend backend = start_backend(common.backend, {world_, "", common.layout, warn});
    Dispatcher device(std::move(backend.device), std::move(backend.policy));
    TracedDevice traced(device);
    Progress progress(world_, announce);
    Report report;
    Job job{world_,
            tracing() ? traced : static_cast<Device&>(device),
            progress,
            report,
            threads,
            common.seed,
            warn,
            common.checkpoint,
            common.even_shares};
    if (!common.json) {
      job.stream = [&](const std::string& text) {
        if (world_.is_root()) console_.stream(text);
      };
    }
    if (talks) job.note = [&](const std::string& line) { console_.tell("", line); };
    job.has_keyboard = description.converses && has_keyboard();
    job.runtime->description = description;
    job.runtime->fingerprint = [&] { return usual_fingerprint(own, common.seed, files); };
    app.run(job);
    meet_at_end(world_);
    if (!job.runtime->shares.empty()) report.add("shares", job.runtime->shares);
    backend.finish(job);
    const RunSummary summary = summarize(description.name, job, device, efforts.totals(), started);
    if (tracing() && write_trace(world_, trace ? &*trace : nullptr, json_string) > 0) {
      warn(common.trace + " holds only the start of the run; trace a shorter one");
    }
    if (job.runtime->spent_checkpoint) job.runtime->spent_checkpoint->remove();
    files.finish();
    if (!world_.is_root()) return;
    std::FILE* stream = files.takes_standard_output() ? stderr : stdout;
    const Print print = [&](const std::string& text) { console_.print(text, stream); };
    common.json ? print_json(summary, report, print)
                : print_text(summary, report, common.quiet || !description.computes, print);
    if (!report.failure().empty()) throw InputError(report.failure());
  }

  const World& world_;
  Audience& console_;
};

/// `starling simulate` puts a mark before each word, so that SimGrid takes none for its own.
Words arguments_of(int argc, char** argv) {
  Words words(argv + 1, argv + argc);
  for (std::string& word : words) word.erase(0, simulated() != nullptr ? 1 : 0);
  return words;
}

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

void run_command(const World& world, Audience& audience, App& app, const Words& words) {
  Invocation(world, audience).run_command(app.describe().name, app, words);
}

void run_with_options(const World& world, Audience& audience, App& app, const GivenOptions& given) {
  Invocation(world, audience).run_with_options(app, given);
}

int run(int argc, char** argv, App& app) {
  const std::string name = app.describe().name;
  return invoke(name,
                [&](Invocation call) { call.run_command(name, app, arguments_of(argc, argv)); });
}

int run(int argc, char** argv, const App::Description& program, const std::vector<App*>& apps) {
  return invoke(program.name, [&](Invocation call) {
    call.run_program(program, apps, arguments_of(argc, argv));
  });
}

}  // namespace starling
