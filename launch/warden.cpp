#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <fstream>
#include <list>

#include <starling/timeline.hpp>

#include "launch/doctor/health.hpp"
#include "launch/error_filter.hpp"
#include "launch/identity.hpp"
#include "launch/launch.hpp"
#include "launch/program.hpp"
#include "launch/roles.hpp"
#include "launch/slurm.hpp"
#include "runtime/supervision.hpp"

namespace starling::launch {
namespace {

namespace fs = std::filesystem;

constexpr double seconds_to_tidy = 0.5;
constexpr double seconds_between_readings = 2;

/// MPI's session files and shared memory go in the warden's folder, so that none outlasts a kill.
fs::path memory_folder() {
  return access("/dev/shm", W_OK) == 0 ? "/dev/shm" : fs::temp_directory_path();
}

/// A keeper or a relay.
struct Caller {
  Channel channel;
  int rank = -1;
  pid_t process = 0;  ///< The rank's, while it runs.
  pid_t keeper = 0;
  std::string host;  ///< A relay's.
};

class Warden {
 public:
  Warden(double patience, bool is_head) : patience_(patience), is_head_(is_head) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (is_head) {
      for (const int stream : {job_output, job_input}) fcntl(stream, F_SETFD, FD_CLOEXEC);
    }
    fs::create_symlink(own_program(), folder_.path() / "starling");
    supervisor_.send(message(Verb::hello, identify_this_node(folder_.path())));
  }
  Warden(const Warden&) = delete;
  Warden& operator=(const Warden&) = delete;
  ~Warden() { end_job(); }

  /// Returns whether the supervisor fell silent, rather than hung up.
  bool serve() {
    double last_heard = 0;
    while (!supervisor_.closed()) {
      wait();
      if (supervisor_.pump()) last_heard = clock_.read();
      while (const std::optional<Message> order = supervisor_.take()) obey(*order);
      while (const std::optional<int> signal = signals_.take()) {
        if (*signal == SIGHUP || *signal == SIGINT || (*signal == SIGTERM && !is_in_allocation())) {
          return false;
        }
      }
      errors_.pump();
      hear_callers();
      pass_on_news();
      reap();
      check_job();
      if (clock_.read() - last_heard > patience_ + 1) return true;
    }
    return false;
  }

 private:
  void wait() {
    std::vector<pollfd> waits{
        {signals_.descriptor(), POLLIN, 0}, {socket_.get(), POLLIN, 0}, {news_.get(), POLLIN, 0}};
    supervisor_.watch(waits);
    errors_.watch(waits);
    for (const Caller& caller : callers_) caller.channel.watch(waits);
    wait_on(waits, 0.5);
  }

  void obey(const Message& order) {
    ByteReader reader = order.reader();
    switch (order.verb) {
      case Verb::beat:
        return supervisor_.send(order);
      case Verb::prepare:
        return supervisor_.send(prepare(get_assignment(reader)));
      case Verb::copy:
        return supervisor_.send(keep_copy(reader.get_string()));
      case Verb::run:
        return run(reader);
      case Verb::tell:
        for (const auto& [name, value] : get_environment(reader)) {
          assignment_.environment[name] = value;
        }
        return;
      case Verb::exited:
        callers_.remove_if([host = reader.get_string()](auto& each) { return each.host == host; });
        return;
      case Verb::signal: {
        const auto signal = reader.get<std::int32_t>();
        return signal_ranks(signal, reader.get<std::int32_t>() != 0);
      }
      case Verb::stop:
        end_job();
        return supervisor_.send(message(Verb::stopped));
      case Verb::examine:
        // In a process of its own, because a broken graphics driver may hang or crash.
        findings_ = scratch_file();
        examiner_ = start_process({.words = {own_program(), "--role", "examiner"},
                                   .streams = {-1, -1, -1, findings_.get()}});
        return;
      default:
        throw Error("the supervisor speaks another protocol");
    }
  }

  Message prepare(Assignment assignment) {
    assignment_ = std::move(assignment);
    assignment_.environment[news_variable] = folder_.path() / "news";
    assignment_.environment["TMPDIR"] = variable("TMPDIR");
    assignment_.environment["OMPI_MCA_btl_vader_backing_directory"] = session();
    if (!assignment_.daemon.empty() && find_in_path(assignment_.daemon).empty()) {
      return message(Verb::unable, fmt::format("MPI's {} is not installed", assignment_.daemon));
    }
    std::string& program = assignment_.program;
    if (program.empty()) program = own_program();
    const bool is_script = !assignment_.interpreter.empty();
    if (is_script) {
      std::string& python = assignment_.interpreter[0];
      if (!is_program(python)) python = find_python(fs::path(python).filename());
      if (python.empty()) return message(Verb::unable, "Python is not installed");
      if (assignment_.checksum.empty()) return message(Verb::ready);
    }
    if (!assignment_.checksum.empty()) {
      for (const std::string& path : {std::string(program), copy_}) {
        if (!(is_script || is_program(path)) ||
            program_checksum(program_bytes(path)) != assignment_.checksum)
          continue;
        program = path;
        return message(Verb::ready);
      }
      return message(Verb::wanted);
    }
    const std::string name = fs::path(program).filename();
    if (!is_program(program)) program = find_in_path(name);
    return program.empty() ? message(Verb::unable, name + " is not installed")
                           : message(Verb::ready);
  }

  Message keep_copy(const std::string& bytes) {
    copies_.emplace(fs::temp_directory_path());
    copy_ = copies_->path() / fs::path(assignment_.program).filename();
    std::ofstream file(copy_, std::ios::binary);
    file << bytes;
    file.close();
    std::error_code shows_below;
    fs::permissions(copy_, fs::perms::owner_all, shows_below);
    assignment_.program = copy_;
    if (file && is_program(copy_)) return message(Verb::ready);
    return message(Verb::unable, "the program cannot be copied to " + copy_ + " and run there");
  }

  void run(ByteReader reader) {
    Spawn spawn{.environment = get_environment(reader)};
    spawn.words = get_words(reader);
    spawn.streams = {-1, is_head_ ? job_output : STDERR_FILENO, errors_.inlet()};
    fs::create_directory(session());
    spawn.environment["STARLING_WARDEN"] = folder_.path();
    spawn.environment["TMPDIR"] = session();
    spawn.environment.merge(without_slurm());
    // Slurm signals every process of a job. The launcher would then kill ranks that are saving.
    if (is_in_allocation()) spawn.blocked_signals = {SIGTERM, SIGUSR1, SIGCONT};
    launcher_ = start_process(spawn);
    last_well_ = clock_.read();
  }

  void hear_callers() {
    while (Descriptor socket{accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      // The head's ranks write straight to the user, so that nothing is lost in a launcher.
      send_streams(socket.get(), is_head_ ? std::vector{job_input, job_output, STDERR_FILENO}
                                          : std::vector<int>{});
      callers_.push_back({Channel(std::move(socket))});
      callers_.back().channel.send(message(Verb::prepare, assignment_));
    }
    for (Caller& caller : callers_) hear(caller);
    callers_.remove_if([](const Caller& caller) { return caller.channel.closed(); });
  }

  void hear(Caller& caller) {
    caller.channel.pump();
    while (const std::optional<Message> news = caller.channel.take()) {
      if (ByteReader reader = news->reader(); news->verb == Verb::started) {
        caller.rank = reader.get<std::int32_t>();
        caller.process = reader.get<std::int32_t>();
        caller.keeper = reader.get<std::int32_t>();
      }
      if (news->verb == Verb::relay) caller.host = news->reader().get_string();
      if (news->verb == Verb::ended) caller.process = 0;
      supervisor_.send(*news);
    }
    if (caller.channel.closed() && caller.process != 0) {
      supervisor_.send(message(Verb::vanished, caller.rank));
    }
  }

  void pass_on_news() {
    std::array<char, 4096> text{};
    for (ssize_t size = 0; (size = recv(news_.get(), text.data(), text.size(), 0)) > 0;) {
      if (launcher_ != 0) supervisor_.send(message(Verb::news, std::string(text.data(), size)));
    }
    if (launcher_ == 0 || clock_.read() < next_reading_) return;
    next_reading_ = clock_.read() + seconds_between_readings;
    if (const std::optional<double> celsius = read_celsius("/sys")) {
      supervisor_.send(message(Verb::warmth, static_cast<std::int32_t>(std::lround(*celsius))));
    }
  }

  void reap() {
    int status = 0;
    for (pid_t process = 0; (process = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (process == launcher_) {
        errors_.pump();
        hear_callers();  // what the ranks said came first
        launcher_ = 0;
        supervisor_.send(message(Verb::exited, ending_of(status)));
      } else if (process == examiner_) {
        supervisor_.send(message(Verb::health, contents_of(findings_)));
      }
    }
  }

  /// Looks for what would hang the job while this warden still answers.
  void check_job() {
    const double now = clock_.read();
    if (launcher_ == 0 || now - last_checked_ < 0.5) return;
    last_checked_ = now;
    const bool stopped =
        is_stopped(launcher_) || std::ranges::any_of(callers_, [](const Caller& caller) {
          return caller.process != 0 && (is_stopped(caller.process) || is_stopped(caller.keeper));
        });
    const std::string& interface = assignment_.interface;
    const bool unplugged =
        !interface.empty() && select_interfaces(local_interfaces(), interface).empty();
    if (!stopped && !unplugged) last_well_ = now;
    if (now - last_well_ < patience_) return;
    last_well_ = now;
    supervisor_.send(message(Verb::stuck, stopped ? std::string("a process of the job was frozen")
                                                  : interface + " lost its link"));
  }

  void signal_ranks(int signal, bool root_only) {
    for (const Caller& caller : callers_) {
      if (caller.process != 0 && (caller.rank == 0 || !root_only)) kill(caller.process, signal);
    }
  }

  void end_job() {
    // The launcher is held still, or it would report the ranks' ends as a failure. On SIGPIPE a
    // rank removes its unfinished files and dies, where the usual signals would ask it to save.
    if (launcher_ != 0) kill(launcher_, SIGSTOP);
    signal_ranks(SIGPIPE, false);
    const auto is_running = [](Caller& caller) {
      caller.channel.pump();
      if (caller.channel.take() || caller.channel.closed()) caller.process = 0;
      return caller.process != 0;
    };
    const double deadline = seconds_now() + seconds_to_tidy;
    while (std::ranges::any_of(callers_, is_running) && seconds_now() < deadline) usleep(2000);
    // As each generation dies, this process adopts the next.
    for (std::vector<pid_t> children; !(children = child_processes()).empty();) {
      for (const pid_t child : children) kill(child, SIGKILL);
      for (const pid_t child : children) wait_for(child);
    }
    while (Descriptor{accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) continue;
    errors_.pump();
    callers_.clear();
    launcher_ = 0;
    std::error_code ignored;
    fs::remove_all(session(), ignored);
  }

  fs::path session() const { return folder_.path() / "session"; }

  double patience_;
  bool is_head_;
  Signals signals_{{SIGCHLD, SIGPIPE, SIGHUP, SIGINT, SIGTERM, SIGUSR1}};
  ScratchFolder folder_{memory_folder()};
  Descriptor socket_ = open_warden_socket(folder_.path(), true);
  Descriptor news_ = open_news_socket(folder_.path() / "news");
  Channel supervisor_{Descriptor(STDIN_FILENO), Descriptor(STDOUT_FILENO)};
  Stopwatch clock_;

  Assignment assignment_;
  std::optional<ScratchFolder> copies_;
  std::string copy_;
  pid_t launcher_ = 0;  ///< mpirun on the head, and its daemon elsewhere.
  ErrorFilter errors_;
  std::list<Caller> callers_;
  double last_checked_ = 0;
  double last_well_ = 0;
  double next_reading_ = 0;

  pid_t examiner_ = 0;
  Descriptor findings_;
};

}  // namespace

int play_warden(double patience, bool is_head) {
  print_now(fmt::format("build {}\n", own_build()));
  const pid_t parent = getppid();
  const bool was_cut_off = Warden(patience, is_head).serve();
  // This connection's own sshd would go on trying to reach the head for a quarter of an hour.
  const std::string server = first_line(fmt::format("/proc/{}/comm", parent));
  const bool under_sshd = server.starts_with("sshd") || server == "dropbear";
  if (was_cut_off && !is_head && under_sshd && getppid() == parent) kill(parent, SIGTERM);
  return 0;
}

}  // namespace starling::launch
