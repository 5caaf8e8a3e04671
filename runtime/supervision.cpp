#include "runtime/supervision.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <utility>

namespace starling {
namespace {

using Json = nlohmann::ordered_json;  // as in summary.cpp, since a second kind is compiled afresh

constexpr double seconds_between_news = 0.25;

std::string json_of(const RankNews& news) {
  Json json{{"rank", news.rank},
            {"seconds", news.seconds},
            {"work", news.work},
            {"saved", news.has_saved},
            {"streams", news.streams}};
  if (const auto& state = news.progress) {
    json["progress"] = {{"stage", state->stage.substr(0, 200)},
                        {"detail", state->detail.substr(0, 200)},
                        {"fraction", state->fraction},
                        {"seconds_spent", state->seconds_spent},
                        {"seconds_left", state->seconds_left}};
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void take_in(RankNews& news, const JobEvent& event) {
  if (const auto* spent = std::get_if<TimeSpent>(&event);
      spent != nullptr && spent->track == "main") {
    const auto phase = std::ranges::find(phase_names, spent->label) - phase_names.begin();
    news.seconds.at(phase) += spent->ended - spent->began;
  }
  if (const auto* done = std::get_if<WorkDone>(&event)) news.work += done->amount;
  if (const auto* state = std::get_if<Progress::State>(&event)) news.progress = *state;
  news.has_saved = std::holds_alternative<Saved>(event);
  news.streams = std::holds_alternative<Streaming>(event);
}

}  // namespace

bool is_asked_for_abilities() {
  return std::getenv(abilities_variable) != nullptr;
}

std::string abilities_text(const App::Description& description) {
  return Json{{"resumes", description.resumes},
              {"balances", description.balances},
              {"converses", description.converses}}
             .dump() +
         '\n';
}

// A user's `main` may print before it, so it is the last object.
App::Description parse_abilities(const std::string& abilities) {
  const std::string last = abilities.substr(std::min(abilities.rfind('{'), abilities.size()));
  const auto json = Json::parse(last.substr(0, last.find('\n')), nullptr, false);
  const auto says = [&](const char* key) {
    return json.is_object() && json.value(key, Json()) == true;
  };
  return {.resumes = says("resumes"), .converses = says("converses")};
}

bool is_supervised() {
  return std::getenv(news_variable) != nullptr;
}

std::function<void(const JobEvent&)> tell_supervisor(int rank) {
  sockaddr_un warden{.sun_family = AF_UNIX};
  std::string(std::getenv(news_variable)).copy(warden.sun_path, sizeof warden.sun_path - 1);
  // It lasts as long as the process, which may run many jobs.
  static const int own = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  return [warden, news = RankNews{rank}, last_sent = seconds_now()](const JobEvent& event) mutable {
    take_in(news, event);
    const bool is_urgent = news.has_saved || news.streams;
    if (!is_urgent && seconds_now() - last_sent < seconds_between_news) return;
    const std::string text = json_of(std::exchange(news, {news.rank}));
    sendto(own, text.data(), text.size(), MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&warden),
           sizeof warden);
    last_sent = seconds_now();
  };
}

std::optional<RankNews> parse_news(const std::string& text) try {
  const auto json = Json::parse(text);
  RankNews news{json.at("rank"), json.at("seconds"), json.at("work"), json.at("saved")};
  news.streams = json.value("streams", false);
  if (json.contains("progress")) {
    const auto& state = json["progress"];
    news.progress = {state.at("stage"), state.at("detail"),
                     std::clamp(state.at("fraction").get<double>(), 0.0, 1.0),
                     state.at("seconds_spent"), state.at("seconds_left")};
  }
  return news;
} catch (const Json::exception&) {
  return std::nullopt;
}

}  // namespace starling
