#include "launch/supervisor.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <set>

#include <starling/job_files.hpp>
#include <starling/text.hpp>

#include "launch/overview.hpp"

namespace starling::launch {
namespace {

constexpr int failures_to_dismiss = 2;
constexpr double seconds_between_looks = 0.4;

int ranks_of(const std::vector<Member>& members) {
  int ranks = 0;
  for (const Member& member : members) ranks += member.seat.ranks;
  return ranks;
}

/// Always the same for what is no ordinary file.
std::array<Index, 2> last_change_of(const std::string& path) {
  return FileStamp::of(path).value_or(FileStamp{}).changed;
}

void copy_to_standard_output(const Descriptor& file) {
  std::array<char, 1 << 16> block;
  off_t offset = 0;
  for (ssize_t count = 0; (count = pread(file.get(), block.data(), block.size(), offset)) > 0;) {
    print_now({block.data(), static_cast<std::size_t>(count)});
    offset += count;
  }
}

class Supervisor {
 public:
  Supervisor(Crew& crew, const Program& program, const LaunchSettings& settings, const Warn& warn)
      : crew_(crew), program_(program), settings_(settings), warn_(warn) {}

  /// `forget_output` drops what a failed run has printed.
  int run(const std::function<void()>& forget_output) {
    std::vector<Member> members = gather();
    require_enough_ranks(members);
    for (int restarts = 0, crashes = 0;;) {
      const Outcome outcome = run_watched(members);
      if (outcome.was_stopped) {
        forget_output();
        members = grow(members);
        continue;
      }
      if (outcome.fault.empty()) {
        if (outcome.status == 0 && !settings_.app_talks) name_left_out(members);
        return outcome.status;
      }
      forget_output();
      clear_progress_bar();
      crashes += outcome.crashed ? 1 : 0;
      if (restarts == settings_.restarts || crashes == 2) return give_up(outcome, restarts);
      ++restarts;
      blame(outcome);
      members = gather();
      warn_(fmt::format("{}; {} on {}", outcome.fault,
                        program_.has_option("--checkpoint") ? "resuming" : "starting again",
                        counted(std::ssize(members), "node")));
    }
  }

 private:
  /// Shows the run as it goes, and stops it at a save if it pays to take more nodes.
  Outcome run_watched(const std::vector<Member>& members) {
    Overview overview(members);
    const double began = crew_.now();
    double next_look = began + seconds_between_looks;
    bool streams = false;
    const auto pays = [&] { return overview.pays_to_grow(growth_beyond(members)); };
    const auto watch = [&](const std::optional<Event>& event) {
      const Verb verb = event ? event->message.verb : Verb::beat;
      if (verb == Verb::warmth)
        overview.feel(*event->node, event->message.reader().get<std::int32_t>());
      if (const auto news = verb == Verb::news ? parse_news(event->message.reader().get_string())
                                               : std::nullopt) {
        overview.hear(*event->node, *news, crew_.now() - began);
        streams |= news->streams;
        if (news->has_saved && pays()) return Wish::stop;
      }
      if (crew_.now() < next_look) return Wish::go_on;
      next_look = crew_.now() + seconds_between_looks;
      add_newly_listed();
      if (settings_.app_talks && !streams) draw_overview(overview, crew_.nodes());
      return pays() ? Wish::save : Wish::go_on;
    };
    Outcome outcome = run_attempt(crew_, members, program_, HUGE_VAL, watch);
    const bool was_cut_short = outcome.was_stopped || !outcome.fault.empty();
    if (streams && was_cut_short && isatty(STDERR_FILENO) == 1) std::fputc('\n', stderr);
    if (settings_.app_talks && !streams) clear_progress_bar();
    return outcome;
  }

  /// How many times its ranks the job would have with the nodes that answer now. One that has been
  /// lost twice is not worth a restart.
  double growth_beyond(const std::vector<Member>& members) {
    if (!program_.is_app || program_.converses || !program_.has_option("--checkpoint")) return 1;
    crew_.vet();
    std::vector<Member> more;
    for (Node& node : crew_.nodes()) {
      const bool is_member = std::ranges::count(members, &node, &Member::node) > 0;
      if (is_member || (node.is_usable() && node.losses < 2)) more.push_back({&node});
    }
    deal_ranks(more);
    return static_cast<double>(ranks_of(more)) / ranks_of(members);
  }

  void add_newly_listed() {
    const auto changed = last_change_of(settings_.network.host_file());
    if (changed == std::exchange(hosts_changed_, changed)) return;
    try {
      crew_.add(settings_.network.read_hosts());
    } catch (const InputError& error) {
      clear_progress_bar();
      warn_(fmt::format("{}; going on with the nodes listed before", error.what()));
    }
  }

  std::vector<Member> grow(const std::vector<Member>& before) {
    std::vector<Member> members = gather();
    Words names;
    for (const Member& member : members) {
      if (std::ranges::count(before, member.node, &Member::node) == 0)
        names.push_back(member.node->name());
    }
    warn_(fmt::format("{} joined; resuming on {}", names.empty() ? "no node" : joined(names, ", "),
                      counted(std::ssize(members), "node")));
    return members;
  }

  std::vector<Member> gather() {
    crew_.assemble();
    std::vector<Node*> nodes;
    for (Node& node : crew_.nodes()) nodes.push_back(&node);
    std::vector<Member> members = enlist(crew_, nodes, program_, settings_.network.interface);
    if (members.size() == 1) require_head_to_suffice();
    left_out_.clear();
    for (const Node* node : crew_.left_out()) {
      left_out_.push_back(node->name());
      // The loss of a member has its own message.
      const bool is_news = !has_started_ || !node->trouble->is_absence;
      if (!is_news || !reported_.insert(node).second) continue;
      warn_(fmt::format("leaving out {}: {}; {}", node->name(), node->trouble->problem,
                        node->trouble->remedy));
    }
    has_started_ = true;
    deal_ranks(members);
    return members;
  }

  /// Fills the nodes in order. With `--ranks`, each takes one unless `--ranks-per-node` says more.
  void deal_ranks(std::vector<Member>& members) const {
    int left = settings_.ranks.value_or(std::numeric_limits<int>::max());
    for (Member& member : members) {
      const int usual = settings_.ranks ? 1 : member.node->host.slots;
      member.seat.ranks = std::min(left, settings_.ranks_per_node.value_or(usual));
      left -= member.seat.ranks;
    }
    // What is still left goes round the nodes that have slots to spare.
    for (bool dealt = settings_.ranks && !settings_.ranks_per_node; std::exchange(dealt, false);) {
      for (Member& member : members) {
        if (left == 0 || member.seat.ranks >= member.node->host.slots) continue;
        ++member.seat.ranks;
        --left;
        dealt = true;
      }
    }
    std::erase_if(members, [](const Member& member) { return member.seat.ranks == 0; });
  }

  /// The head goes on alone only if it is listed and the others are switched off.
  void require_head_to_suffice() const {
    if (crew_.head_is_listed() && settings_.ranks == 1) return;
    const bool must_have_others = !has_started_ && !crew_.head_is_listed();
    for (const Node* node : crew_.left_out()) {
      if (node->trouble->is_absence && !must_have_others) continue;
      Words names;
      for (const Node* each : crew_.left_out()) names.push_back(each->name());
      throw Error(fmt::format("none of the hosts {} can take the job ({}: {}); {}",
                              joined(names, ", "), node->name(), node->trouble->problem,
                              node->trouble->remedy));
    }
  }

  void name_left_out(const std::vector<Member>& members) const {
    if (left_out_.empty()) return;
    const std::string text =
        fmt::format("starling: ran on {}; left out: {}\n", counted(std::ssize(members), "node"),
                    joined(left_out_, ", "));
    std::fputs(text.c_str(), stderr);
  }

  void require_enough_ranks(const std::vector<Member>& members) const {
    const int ranks = ranks_of(members);
    if (ranks >= settings_.ranks.value_or(0)) return;
    throw Error(
        fmt::format("--ranks: the nodes that answer have room for {} and not {}; add nodes, "
                    "or give --ranks-per-node",
                    ranks, *settings_.ranks));
  }

  void blame(const Outcome& outcome) {
    Node* node = outcome.culprit;
    if (node == nullptr || node->is_head || ++node->failures < failures_to_dismiss) return;
    crew_.dismiss(*node,
                  {"failing", "it has failed the job twice", "check it with starling doctor"});
  }

  /// Returns the status of a rank that died, as a shell would.
  static int give_up(const Outcome& outcome, int restarts) {
    const std::string text = fmt::format("starling: error: {}; giving up after {}\n", outcome.fault,
                                         counted(restarts, "restart"));
    std::fputs(text.c_str(), stderr);
    return outcome.status;
  }

  Crew& crew_;
  const Program& program_;
  const LaunchSettings& settings_;
  const Warn& warn_;
  bool has_started_ = false;
  std::set<const Node*> reported_;
  Words left_out_;
  std::array<Index, 2> hosts_changed_ = last_change_of(settings_.network.host_file());
};

}  // namespace

int supervise(const std::vector<HostEntry>& hosts, const Program& program,
              const LaunchSettings& settings, bool holds_output, const Warn& warn) {
  const Descriptor held = holds_output ? scratch_file() : Descriptor();
  int status = 0;
  {
    Crew crew(hosts, settings.network.patience, held ? held.get() : STDOUT_FILENO);
    status = Supervisor(crew, program, settings, warn).run([&] {
      if (held && ftruncate(held.get(), 0) != 0) fail_to("drop the output of a failed run");
    });
  }
  if (held) copy_to_standard_output(held);
  return status;
}

}  // namespace starling::launch
