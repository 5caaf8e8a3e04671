// Runs one job for Python: of a built-in app on lent arrays, or of an app that is written in it.

#include <array>
#include <chrono>
#include <csignal>
#include <future>

#include "apps/apps.hpp"
#include "binding.hpp"
#include "cluster/guest.hpp"
#include "cluster/session.hpp"
#include "core/lent_files.hpp"
#include "core/unfinished_files.hpp"
#include "runtime/common_options.hpp"
#include "runtime/console.hpp"
#include "runtime/help.hpp"
#include "runtime/progress_line.hpp"

namespace starling::python {
namespace {

using namespace py::literals;

/// An app whose options and work come from Python.
class ScriptedApp final : public App {
 public:
  /// A name, a type, the help and the default as text. The types are Python's, and `argument`.
  using Parameter = std::array<std::string, 4>;

  ScriptedApp(std::string name, std::string summary, bool resumes, bool balances,
              std::vector<Parameter> parameters, py::function body)
      : description_{std::move(name), std::move(summary), "", true, resumes, balances},
        parameters_(std::move(parameters)),
        body_(std::move(body)) {}

  Description describe() const override { return description_; }

  void declare(Options& options) override {
    for (const auto& [name, type, help, default_text] : parameters_) {
      const auto store = [this, name = name, type = type](const std::string& text) {
        const py::gil_scoped_acquire locked;
        values_[name.c_str()] = type == "int"     ? py::cast(parse_integer(text))
                                : type == "float" ? py::cast(parse_real(text))
                                : type == "bool"  ? py::cast(true)
                                                  : py::object(text_of(text));
      };
      const char* value_name = type == "int" ? "N" : type == "float" ? "X" : "TEXT";
      const bool is_bare = type == "bool" || type == "argument";
      Option& option = options.add_parsed(name, store, is_bare ? "" : value_name, help);
      if (is_bare) option.kind = type == "bool" ? Option::Kind::flag : Option::Kind::argument;
      option.default_text = default_text;
    }
  }

  /// The body gives None, or how it failed: a status and a message.
  void run(Job& job) override {
    const py::gil_scoped_acquire locked;
    const py::object failure = lend_job(job, body_, values_);
    if (failure.is_none()) return;
    const auto [status, message] = failure.cast<std::pair<int, std::string>>();
    if (status == 2) throw InputError(message);
    throw Error(message);
  }

 private:
  Description description_;
  std::vector<Parameter> parameters_;
  py::function body_;
  py::dict values_;
};

std::unique_ptr<App> built_in_app(const std::string& name) {
  for (const auto make : app_makers) {
    if (auto app = make(); app->describe().name == name) return app;
  }
  throw Error(name + " is not a command");
}

py::list options_of(App& app) {
  constexpr std::array kinds{"value", "repeated", "flag", "argument", "argument", "argument"};
  const CommandOptions declared(app);
  py::list described;
  for (const Option& option : declared.options.all()) {
    described.append(py::make_tuple(option.name, kinds.at(static_cast<std::size_t>(option.kind)),
                                    option.value_name, option.choices, explanation_of(option)));
  }
  return described;
}

/// Keeps the report and the warnings. Progress goes to `draw`, or without that to the terminal.
class Caller final : public Console {
 public:
  explicit Caller(py::object draw) : Console("starling"), draw_(std::move(draw)) {}

  void print(const std::string& text, std::FILE* /*stream*/) override { report += text; }
  void tell(std::string_view kind, std::string message) override {
    if (!kind.empty()) warnings.push_back(std::move(message));
  }
  void show(const Progress::State& state) override {
    if (draw_.is_none()) return Console::show(state);
    const py::gil_scoped_acquire locked;
    if (state.seconds_spent >= seconds_before_bar) draw_(text_of(progress_line(state, 80)));
  }

  std::string report;
  std::vector<std::string> warnings;

 private:
  py::object draw_;
};

/// What Python has made of a call. Only rank 0's options and refusal count.
struct Call {
  std::optional<int> communicator;
  bool is_alone = false;
  GivenOptions options;
  std::string refusal;

  /// Collective. Null stands for all the ranks.
  std::unique_ptr<Team> own_team() const {
    const py::gil_scoped_release unlocked;
    if (communicator) return std::make_unique<Team>(*communicator);
    return is_alone ? std::make_unique<Team>() : nullptr;
  }

  GivenOptions shared_options(const World& world) const {
    if (!refusal.empty()) throw InputError(refusal);
    std::vector<std::string> pairs;
    for (const auto& [name, values] : options) {
      for (const std::string& value : values) pairs.insert(pairs.end(), {name, value});
    }
    world.broadcast(pairs);
    GivenOptions shared;
    for (std::size_t at = 0; at < pairs.size(); at += 2) shared[pairs[at]].push_back(pairs[at + 1]);
    return shared;
  }
};

Ending run_job(Team& team, Console& console, const std::function<void(const World&)>& body) {
  Ending ending = team.run(body);
  console.clear_bar();
  release_cores();
  forget_stop_signals();
  return ending;
}

Ending run_call(Team& team, const Call& call, App& app, Caller& caller) {
  return run_job(team, caller, [&](const World& world) {
    run_with_options(world, caller, app, call.shared_options(world));
  });
}

py::dict outcome_of(const Ending& ending, const Caller& caller) {
  py::list warnings;
  for (const std::string& warning : caller.warnings) warnings.append(text_of(warning));
  return py::dict("status"_a = ending.status, "message"_a = text_of(ending.message),
                  "report"_a = caller.report, "warnings"_a = warnings);
}

/// Python runs its signal handlers only on its main thread, so that waits while another works.
/// Gives what a handler raised, or None. The first such request lets the job save a checkpoint.
py::object wait_for(const std::future<Ending>& job, Team& team) {
  py::object raised = py::none();
  for (bool must_stop = false;;) {
    {
      const py::gil_scoped_release unlocked;
      if (must_stop) team.interrupt();
      if (job.wait_for(std::chrono::milliseconds(20)) == std::future_status::ready) break;
    }
    if (PyErr_CheckSignals() == 0) continue;
    raised = py::error_already_set().value();
    must_stop = must_stop || !request_deferred_stop();
  }
  return raised;
}

py::dict call_command(const std::string& command, const Call& call,
                      const std::map<std::string, std::pair<std::string, py::buffer>>& inputs,
                      const std::vector<std::string>& outputs, py::object draw) {
  LentFiles files;
  std::vector<py::buffer_info> held;
  for (const auto& [name, input] : inputs) {
    const py::buffer_info& array = held.emplace_back(input.second.request());
    files.inputs[name] = {input.first,
                          static_cast<const std::byte*>(array.ptr),
                          array.itemsize,
                          {array.shape.begin(), array.shape.end()},
                          {array.strides.begin(), array.strides.end()}};
  }
  for (const std::string& name : outputs) files.outputs[name] = std::make_shared<LentOutput>();
  const Loan loan(files);
  const auto app = built_in_app(command);
  const auto own = call.own_team();
  Team& team = own ? *own : all_ranks();
  Caller caller(std::move(draw));
  auto job = std::async(std::launch::async, [&] { return run_call(team, call, *app, caller); });
  const py::object raised = wait_for(job, team);
  py::dict outcome = outcome_of(job.get(), caller);
  py::dict written;
  for (const auto& [name, output] : files.outputs) {
    if (output->is_committed) written[name.c_str()] = Memory{output, output->bytes()};
  }
  outcome["outputs"] = written;
  outcome["raised"] = raised;
  return outcome;
}

py::dict call_app(ScriptedApp& app, const Call& call, py::object draw) {
  const auto own = call.own_team();
  Caller caller(std::move(draw));
  Ending ending;
  {
    const py::gil_scoped_release unlocked;
    ending = run_call(own ? *own : all_ranks(), call, app, caller);
  }
  return outcome_of(ending, caller);
}

/// Meanwhile, signals do what they do to a command.
py::dict run_main(ScriptedApp& app, const std::vector<std::string>& words) {
  std::map<int, struct sigaction> handlers;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGQUIT, SIGPIPE, SIGXCPU})
    sigaction(signal, nullptr, &handlers[signal]);
  remove_unfinished_files_on_signal();
  Console console(app.describe().name);
  Ending ending;
  {
    const py::gil_scoped_release unlocked;
    ending = run_job(all_ranks(), console,
                     [&](const World& world) { run_command(world, console, app, words); });
  }
  // Ranks that have failed are about to end, and a signal must not add a traceback.
  for (const auto& [signal, handler] : handlers) {
    if (ending.status == 0 || all_ranks().size() == 1) sigaction(signal, &handler, nullptr);
  }
  return outcome_of(ending, Caller(py::none()));
}

}  // namespace

void bind_calls(py::module_& module) {
  py::class_<Call>(module, "Call")
      .def(py::init<std::optional<int>, bool, GivenOptions, std::string>());
  py::class_<ScriptedApp>(module, "App")
      .def(py::init<std::string, std::string, bool, bool, std::vector<ScriptedApp::Parameter>,
                    py::function>())
      .def("options", [](ScriptedApp& app) { return options_of(app); })
      .def("call", call_app)
      .def("main", run_main);
  module.def("options_of", [](const std::string& name) { return options_of(*built_in_app(name)); });
  module.def("call_command", call_command);
}

}  // namespace starling::python
