#include "launch/channel.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cmath>

#include <starling/timeline.hpp>

namespace starling::launch {
namespace {

// Only equal builds go on to talk, but every build must know another's greeting.
constexpr std::string_view greeting = "\nstarling-channel 1\n";
constexpr std::size_t longest_preamble = 1 << 16;

struct Header {
  std::uint32_t verb = 0;
  std::uint32_t length = 0;
};

}  // namespace

void put(ByteWriter& writer, const Words& words) {
  put(writer, narrow<std::int32_t>(words.size()));
  for (const std::string& word : words) put(writer, word);
}

void put(ByteWriter& writer, const Environment& environment) {
  put(writer, narrow<std::int32_t>(environment.size()));
  for (const auto& [name, value] : environment) {
    put(writer, name);
    put(writer, value);
  }
}

Words get_words(ByteReader& reader) {
  Words words;
  for (auto left = reader.get<std::int32_t>(); left > 0; --left) {
    words.push_back(reader.get_string());
  }
  return words;
}

Environment get_environment(ByteReader& reader) {
  Environment environment;
  for (auto left = reader.get<std::int32_t>(); left > 0; --left) {
    const std::string name = reader.get_string();
    environment[name] = reader.get_string();
  }
  return environment;
}

Channel::Channel(Descriptor in, Descriptor out)
    : in_(std::move(in)), out_(std::move(out)), outbox_(greeting) {
  for (const int end : {in_.get(), this->out()}) {
    fcntl(end, F_SETFL, fcntl(end, F_GETFL) | O_NONBLOCK);
  }
}

void Channel::send(const Message& message) {
  const Header header{static_cast<std::uint32_t>(message.verb),
                      narrow<std::uint32_t>(message.body.size() + 1)};
  outbox_.append(reinterpret_cast<const char*>(&header), sizeof header);
  outbox_.append(reinterpret_cast<const char*>(message.body.data()), message.body.size());
  outbox_ += '\n';  // srun holds output back until a line ends
  flush();
}

void Channel::watch(std::vector<pollfd>& waits) const {
  waits.push_back({in_.get(), POLLIN, 0});
  if (!outbox_.empty()) waits.push_back({out(), POLLOUT, 0});
}

void Channel::flush() {
  while (sent_ < outbox_.size()) {
    const ssize_t count = write(out(), outbox_.data() + sent_, outbox_.size() - sent_);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (count < 0) break;  // reading will find that the other side has gone
    sent_ += count;
  }
  outbox_.clear();
  sent_ = 0;
}

bool Channel::pump() {
  flush();
  std::array<char, 1 << 16> block;
  const ssize_t count = read(in_.get(), block.data(), block.size());
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) closed_ = true;
  if (count <= 0) return false;
  (greeted_ ? inbox_ : preamble_).append(block.data(), count);
  if (greeted_) return true;
  if (const std::size_t start = preamble_.find(greeting); start != preamble_.npos) {
    inbox_ = preamble_.substr(start + greeting.size());
    preamble_.erase(start);
    greeted_ = true;
  } else if (preamble_.size() > longest_preamble) {
    preamble_.erase(0, preamble_.size() - longest_preamble);
  }
  return greeted_;
}

std::optional<Message> Channel::take() {
  Header header;
  if (inbox_.size() < sizeof header) return std::nullopt;
  std::memcpy(static_cast<void*>(&header), inbox_.data(), sizeof header);
  if (header.length == 0 || inbox_.size() - sizeof header < header.length) return std::nullopt;
  const auto body = std::as_bytes(std::span(inbox_)).subspan(sizeof header, header.length - 1);
  Message message{static_cast<Verb>(header.verb), {body.begin(), body.end()}};
  inbox_.erase(0, sizeof header + header.length);
  return message;
}

void wait_on(std::vector<pollfd>& waits, double seconds) {
  poll(waits.data(), waits.size(), static_cast<int>(std::ceil(1000 * std::max(seconds, 0.0))));
}

Stopwatch::Stopwatch() : last_(seconds_now()) {}

double Stopwatch::read() {
  const double now = seconds_now();
  return total_ += std::min(now - std::exchange(last_, now), 1.0);
}

}  // namespace starling::launch
