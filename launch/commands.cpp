#include "launch/commands.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>

#include "launch/doctor/health.hpp"
#include "launch/doctor/link_probe.hpp"
#include "launch/launch.hpp"
#include "launch/roles.hpp"

namespace starling {
namespace {

using namespace launch;

int play(const std::string& role, const Words& words) {
  // So that `ps` and `pkill -x starling` tell these from the ranks.
  prctl(PR_SET_NAME, ("starling-" + (role == "head" ? "warden" : role)).c_str());
  if ((role == "warden" || role == "head") && words.size() == 1) {
    return play_warden(parse_real(words[0]), role == "head");
  }
  if (role == "relay" && words.size() > 1) return play_relay(words);
  if (role == "keeper") return play_keeper();
  if (role == "examiner") return play_examiner();
  if (role == "probe") return play_link_probe();
  throw InputError("--role is for the processes that launch and doctor start");
}

}  // namespace

void add_cluster_commands(std::vector<std::unique_ptr<App>>& commands) {
  Words jobs;
  for (const auto& command : commands) {
    const std::string name = command->describe().name;
    jobs.push_back(name.substr(0, name.find(' ')));
  }
  commands.push_back(make_launch_app(std::move(jobs)));
  commands.push_back(make_doctor_app());
}

std::optional<int> play_cluster_role(int argc, char** argv) {
  if (argc < 3 || std::string_view(argv[1]) != "--role") return std::nullopt;
  try {
    return play(argv[2], {argv + 3, argv + argc});
  } catch (const std::exception& error) {
    std::fputs(fmt::format("starling: error: {}\n", error.what()).c_str(), stderr);
    return dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 1;
  }
}

}  // namespace starling
