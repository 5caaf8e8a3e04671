#include "launch/overview.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <numeric>

#include <starling/text.hpp>

#include "runtime/console.hpp"
#include "runtime/progress_line.hpp"

namespace starling::launch {
namespace {

constexpr double seconds_remembered = 2;

double seconds_in(const PhaseSeconds& seconds, Phase phase) {
  return seconds.at(static_cast<std::size_t>(phase));
}

}  // namespace

Overview::Overview(const std::vector<Member>& members) {
  for (const Member& member : members) members_[member.node] = {};
}

void Overview::hear(const Node& node, const RankNews& news, double now) {
  const auto member = members_.find(&node);
  if (member == members_.end()) return;
  Activity& activity = member->second;
  const double kept = std::exp((std::exchange(activity.heard_at, now) - now) / seconds_remembered);
  activity.work = kept * activity.work + news.work;
  std::ranges::transform(activity.seconds, news.seconds, activity.seconds.begin(),
                         [&](double old, double fresh) { return kept * old + fresh; });
  if (news.rank != 0 || !news.progress) return;
  // Until the stage began, the run was starting and loading.
  if (!progress_ || progress_->stage != news.progress->stage) {
    seconds_to_start_ = std::max(now - news.progress->seconds_spent, 0.0);
  }
  progress_ = news.progress;
}

void Overview::feel(const Node& node, int celsius) {
  if (members_.contains(&node)) members_[&node].celsius = celsius;
}

bool Overview::pays_to_grow(double factor) const {
  constexpr double seconds_to_judge = 1;
  constexpr double seconds_to_save_and_stop = 1;
  if (!progress_ || progress_->seconds_spent < seconds_to_judge) return false;
  double all = 1e-9;
  double waited = 0;
  for (const auto& [node, activity] : members_) {
    all += std::reduce(activity.seconds.begin(), activity.seconds.end());
    waited += seconds_in(activity.seconds, Phase::wait) +
              seconds_in(activity.seconds, Phase::communicate);
  }
  const double gain = progress_->seconds_left * (1 - waited / all) * (1 - 1 / factor);
  return gain > 2 * (seconds_to_start_ + seconds_to_save_and_stop);
}

std::string Overview::line_for(const Node& node, double all_work) const {
  std::string line;
  if (const auto member = members_.find(&node); member != members_.end()) {
    const auto& [seconds, work, heard_at, celsius] = member->second;
    const auto* const longest = std::ranges::max_element(seconds);
    line = all_work > 0 ? fmt::format("{:3.0f}% ", 100 * work / all_work) : "   - ";
    line += fmt::format(" {:<12}", *longest > 0 ? phase_names.at(longest - seconds.begin()) : "");
    if (celsius) line += fmt::format("{} C  ", *celsius);
  } else {
    line = node.trouble    ? fmt::format("left out: {}  ", node.trouble->problem)
           : node.identity ? "standing by  "
                           : "connecting  ";
  }
  const int faults = node.failures + node.losses;
  return faults == 0 ? line : line + counted(faults, "fault");
}

Words Overview::lines(const std::list<Node>& nodes, int columns) const {
  if (std::ranges::all_of(members_, [](auto& member) { return member.second.heard_at == 0; })) {
    return {};
  }
  double all_work = 0;
  for (const auto& [node, activity] : members_) all_work += activity.work;
  std::size_t width = 0;
  for (const Node& node : nodes) width = std::max(width, node.name().size());
  Words lines{progress_ ? progress_line(*progress_, columns) : "running"};
  for (const Node& node : nodes) {
    if (node.trouble && node.trouble->kind == "duplicate") continue;
    lines.push_back(fmt::format("  {:<{}}  {}", node.name(), width, line_for(node, all_work)));
  }
  // A line that wrapped could not be drawn over, and a name must not act on the terminal.
  for (std::string& line : lines) {
    line.resize(std::min<std::size_t>(line.find_last_not_of(' ') + 1, std::max(columns - 1, 1)));
    line = printable(line);
  }
  return lines;
}

void draw_overview(const Overview& overview, const std::list<Node>& nodes) {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return;
  Words lines = overview.lines(nodes, size.ws_col > 0 ? size.ws_col : 80);
  if (lines.empty()) return;
  const std::size_t room = std::max(size.ws_row > 0 ? size.ws_row - 1 : 23, 2);
  if (lines.size() > room) {
    lines[room - 1] = fmt::format("  and {} more", lines.size() - room + 1);
    lines.resize(room);
  }
  std::string text;
  for (const std::string& line : lines) text += "\r\n" + line + "\033[K";
  std::fputs(fmt::format("{}\033[J\033[{}A\r", text, lines.size()).c_str(), stderr);
}

}  // namespace starling::launch
