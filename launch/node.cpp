#include "launch/node.hpp"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "launch/slurm.hpp"

namespace starling::launch {
namespace {

// Starling is looked for where the head has it, then in the PATH. Every release can tell its
// version, even one that has no warden.
constexpr auto start_warden =
    R"(s=$1; test -x "$s" || s=starling; "$s" --version && exec "$s" --role warden "$2")";

Words login_command(const HostEntry& host, double patience) {
  if (host.allotted_cores > 0) {
    Words words = srun_command(host);
    words.insert(words.end(),
                 {"sh", "-c", start_warden, "sh", own_program(), fmt::format("{}", patience)});
    return words;
  }
  Words words{"ssh", "-T", "-x"};
  // The first value of an option counts. A shared connection would outlast the job, and a question
  // would have nobody to answer it.
  for (const std::string& option :
       Words{"BatchMode=yes", "ControlPath=none", "ClearAllForwardings=yes", "RemoteCommand=none",
             fmt::format("ConnectTimeout={:.0f}", std::max(patience, 5.0))}) {
    words.insert(words.end(), {"-o", option});
  }
  if (!host.user.empty()) words.insert(words.end(), {"-l", host.user});
  if (host.port != 0) words.insert(words.end(), {"-p", std::to_string(host.port)});
  words.insert(words.end(), host.ssh_options.begin(), host.ssh_options.end());
  words.insert(words.end(), {"--", host.address,
                             fmt::format("exec sh -c {} sh {} {}", shell_quoted(start_warden),
                                         shell_quoted(own_program()), patience)});
  return words;
}

std::string last_line(std::string text) {
  text.erase(text.find_last_not_of(" .\r\n") + 1);
  return text.substr(text.rfind('\n') + 1).substr(0, 300);
}

Finding explain_refusal(const HostEntry& host, const std::string& complaint) {
  const auto says = [&](const char* words) { return complaint.find(words) != complaint.npos; };
  const std::string login =
      fmt::format("{}{}{}", host.port != 0 ? fmt::format("-p {} ", host.port) : "",
                  host.user.empty() ? "" : host.user + "@", host.address);
  if (says("cannot run ssh")) {
    return {"unreachable", "this machine has no ssh", "install openssh-client here"};
  }
  if (says("IDENTIFICATION HAS CHANGED")) {
    return {"unreachable", "its host key has changed",
            fmt::format("if it was flashed again, run `ssh-keygen -R {}` and then `ssh {}`",
                        host.address, login)};
  }
  if (says("Host key verification failed")) {
    return {"unreachable", "its host key is not known here",
            fmt::format("run `ssh {}` once and check the key, or run the playbook", login)};
  }
  if (says("Permission denied (")) {
    return {"unreachable", "it does not accept this user's SSH key",
            fmt::format("run `ssh-copy-id {}`, or the playbook", login)};
  }
  if (says("Could not resolve hostname")) {
    return {"unreachable", fmt::format("the name {} is not known", host.address),
            "correct it, give its address, or add it to /etc/hosts", true};
  }
  if (says("Connection refused")) {
    return {"unreachable", "it refuses SSH connections",
            "start its SSH server, or correct the port", true};
  }
  if (says("starling: not found") || says("starling: command not found")) {
    return {"starling_missing", "Starling is not installed",
            "install the package, or run the playbook"};
  }
  if (complaint.empty() || says("ssh: ") || says("srun: ") || says("timed out") ||
      says("Connection ")) {
    std::string cause = last_line(complaint);
    cause.erase(0, cause.rfind(": ") == cause.npos ? 0 : cause.rfind(": ") + 2);
    const std::string end = cause.empty() ? "" : " (" + cause + ")";
    return {"unreachable", "it does not answer" + end, "check its power, its cable and its address",
            true};
  }
  return {"starling_missing", fmt::format("Starling does not start ({})", last_line(complaint)),
          "install the package again, or run the playbook"};
}

}  // namespace

void Node::dial(double patience, int output) {
  auto [near, far] = socket_pair();
  Spawn spawn{.own_session = true};
  if (is_head) {
    spawn.words = {own_program(), "--role", "head", fmt::format("{}", patience)};
    spawn.streams = {far.get(), far.get(), STDERR_FILENO, output, STDIN_FILENO};
    spawn.outlives_parent = true;  // to tidy up after a supervisor that was killed
  } else {
    complaints_ = scratch_file();
    spawn.words = login_command(host, patience);
    spawn.streams = {far.get(), far.get(), complaints_.get()};
  }
  process_ = start_process(spawn);
  channel.emplace(std::move(near));
}

void Node::hang_up() {
  release();
  if (process_ == 0) return;
  kill(-process_, SIGKILL);  // with ssh's ProxyCommand, if it has one
  kill(process_, SIGKILL);
  wait_for(std::exchange(process_, 0));
}

void Node::release() {
  if (identity) first_refusal_.reset();
  channel.reset();
  identity.reset();
}

bool Node::has_left() {
  if (process_ != 0 && waitpid(process_, nullptr, WNOHANG) != 0) process_ = 0;
  return process_ == 0;
}

void Node::send(const Message& message) {
  if (channel) channel->send(message);
}

Finding Node::refusal() const {
  return first_refusal_.value_or(explain_refusal(host, contents_of(complaints_)));
}

std::string Node::take_complaints() {
  std::string text = contents_of(complaints_);
  if (!text.empty() && ftruncate(complaints_.get(), 0) != 0) fail_to("reuse a temporary file");
  return text;
}

bool Node::try_plain_login() {
  const bool is_plain = host.user.empty() && host.address == host.name;
  const std::string complaint = contents_of(complaints_);
  const bool is_distrusted = complaint.find("Permission denied (") != complaint.npos ||
                             complaint.find("Host key verification failed") != complaint.npos;
  // A key that has changed is a reason to stop, not to look for another way in.
  if (complaint.find("HAS CHANGED") != complaint.npos) return false;
  if (host.groups.empty() || is_plain || !is_distrusted) return false;
  first_refusal_ = refusal();
  hang_up();
  host.address = host.name;
  host.user.clear();
  return true;
}

std::string Node::announced(const std::string& label) const {
  const std::string text = channel ? channel->preamble() : "";
  const std::size_t start = text.rfind(label + ' ');
  if (start == text.npos) return "";
  const std::string rest = text.substr(start + label.size() + 1);
  return rest.substr(0, rest.find_first_of("\r\n"));
}

std::string Node::version() const {
  if (is_head) return STARLING_VERSION;
  const std::string text = announced("starling");
  return text.find_first_of("0123456789") == 0 ? text.substr(0, text.find(' ')) : "";
}

}  // namespace starling::launch
