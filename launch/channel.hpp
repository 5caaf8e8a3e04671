#pragma once

#include <poll.h>

#include <cstdint>

#include <starling/bytes.hpp>

#include "launch/process.hpp"

namespace starling::launch {

/// What the supervisor, a node's warden and the processes under the warden say to each other.
enum class Verb : std::uint8_t {
  // To a warden.
  beat,     ///< A number, which it sends back.
  prepare,  ///< An Assignment. It answers `ready`, `wanted` or `unable`.
  copy,     ///< The bytes of the program that was wanted.
  run,      ///< Variables and a command: mpirun, or one of its daemons.
  signal,   ///< A signal, and whether it is for rank 0 alone.
  stop,     ///< End everything. It answers `stopped`.
  examine,  ///< It answers `health`.
  // From a warden.
  hello,  ///< An Identity.
  ready,
  wanted,
  unable,    ///< Why.
  relay,     ///< The host on which mpirun wants a daemon, and the daemon's command.
  started,   ///< A rank and its process.
  ended,     ///< A rank and its ending.
  vanished,  ///< A rank whose keeper was killed.
  exited,    ///< The ending of what was run. To the head's warden: the host where it was.
  stuck,     ///< Why the job can get nowhere on this node.
  stopped,
  health,  ///< A Health.
  // To a warden again. Other builds know `hello` by its number, so new verbs come after it.
  tell,  ///< More variables for its ranks.
  // From a warden again.
  news,    ///< A rank's RankNews, as it sent them.
  warmth,  ///< The node's temperature in whole degrees.
  // Within the supervisor.
  lost,
  interrupted,  ///< The signal.
};

struct Message {
  Verb verb = Verb::beat;
  Bytes body;

  ByteReader reader() const { return ByteReader(body); }
};

inline void put(ByteWriter& writer, std::int32_t number) {
  writer.put(number);
}
inline void put(ByteWriter& writer, const std::string& text) {
  writer.put_all(text);
}
void put(ByteWriter& writer, const Words& words);
void put(ByteWriter& writer, const Environment& environment);
Words get_words(ByteReader& reader);
Environment get_environment(ByteReader& reader);

template <class... Fields>
Message message(Verb verb, const Fields&... fields) {
  ByteWriter writer;
  (put(writer, fields), ...);
  return {verb, writer.take()};
}

/// Messages over a stream, without ever blocking. Each side starts with a greeting, so that what a
/// login script prints before it does no harm.
class Channel {
 public:
  /// With no `out`, `in` is a socket that serves both ways.
  explicit Channel(Descriptor in, Descriptor out = {});

  void send(const Message& message);
  /// Adds what to wait for.
  void watch(std::vector<pollfd>& waits) const;
  /// Moves what bytes it can, both ways. Returns whether any came in.
  bool pump();
  std::optional<Message> take();

  bool closed() const { return closed_; }
  /// What came before the greeting.
  const std::string& preamble() const { return preamble_; }

 private:
  void flush();
  int out() const { return out_ ? out_.get() : in_.get(); }

  Descriptor in_;
  Descriptor out_;
  std::string inbox_;
  std::string outbox_;
  std::size_t sent_ = 0;
  std::string preamble_;
  bool greeted_ = false;
  bool closed_ = false;
};

/// Waits until one of `waits` is ready, for at most `seconds`.
void wait_on(std::vector<pollfd>& waits, double seconds);

/// Measures waiting, but leaves out the time for which this process itself was stopped or starved,
/// which says nothing about the other side.
class Stopwatch {
 public:
  Stopwatch();
  /// The seconds so far. Call it at least once a second.
  double read();

 private:
  double last_;
  double total_ = 0;
};

}  // namespace starling::launch
