#include "cluster/checkpoint.hpp"

#include <fmt/core.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "cluster/timeline.hpp"
#include "core/checksum.hpp"
#include "core/output_file.hpp"

namespace starling {
namespace {

namespace fs = std::filesystem;

constexpr std::array<char, 8> magic{'S', 'T', 'A', 'R', 'L', 'I', 'N', 'G'};
constexpr std::uint32_t container_version = 1;

/// The start of the file. The state follows it.
struct Header {
  std::array<char, 8> magic{};
  std::uint32_t container_version = 0;
  std::uint32_t state_version = 0;
  std::array<char, 16> command{};
  std::uint64_t fingerprint = 0;
  std::uint64_t state_bytes = 0;
  std::uint64_t checksum = 0;  // of the header with this field zero, then the state
};
static_assert(sizeof(Header) == 56);

std::array<char, 16> padded(const std::string& command) {
  std::array<char, 16> letters{};
  command.copy(letters.data(), letters.size());
  return letters;
}

std::uint64_t checksum_of(Header header, std::span<const std::byte> state) {
  header.checksum = 0;
  return checksum(state, checksum(std::as_bytes(std::span(&header, 1))));
}

}  // namespace

Checkpoint::Checkpoint(World world, CheckpointSettings settings, std::string command,
                       std::uint32_t version, std::uint64_t fingerprint)
    : world_(std::move(world)),
      settings_(std::move(settings)),
      command_(std::move(command)),
      version_(version),
      fingerprint_(fingerprint),
      last_saved_(seconds_now()),
      last_asked_(last_saved_) {}

std::optional<Bytes> Checkpoint::read(const std::string& path) const {
  std::ifstream file(path, std::ios::binary);
  Header header;
  if (!file.read(reinterpret_cast<char*>(&header), sizeof header) || header.magic != magic ||
      header.state_bytes != fs::file_size(path) - sizeof header) {
    return std::nullopt;
  }
  Bytes state(narrow<std::size_t>(header.state_bytes));
  file.read(reinterpret_cast<char*>(state.data()), std::ssize(state));
  if (!file || header.checksum != checksum_of(header, state)) return std::nullopt;

  const auto refuse = [&](const char* reason, const char* remedy) {
    throw InputError(fmt::format("the checkpoint {} {}; {}", path, reason, remedy));
  };
  const char* start_afresh = "remove it or give --checkpoint another path";
  if (header.command != padded(command_)) refuse("belongs to another command", start_afresh);
  if (header.container_version > container_version || header.state_version > version_) {
    refuse("was written by a later version of Starling", "upgrade to resume from it");
  }
  if (header.state_version < version_) {
    refuse("holds an earlier layout of the state",
           "finish that run with the version that began it");
  }
  if (header.fingerprint != fingerprint_) refuse("is from other inputs or options", start_afresh);
  return state;
}

std::optional<Bytes> Checkpoint::load(const Warn& warn) {
  if (!enabled() || !world_.is_root()) return std::nullopt;
  const PhaseScope phase(Phase::read);
  const OutputFile refused_now_if_unwritable(settings_.path);
  if (auto state = read(settings_.path)) {
    current_is_good_ = true;
    return state;
  }
  if (!fs::exists(settings_.path)) return std::nullopt;
  const std::string previous = settings_.path + ".previous";
  if (auto state = read(previous)) {
    warn(fmt::format("the checkpoint {} is damaged; resuming from {}", settings_.path, previous));
    return state;
  }
  throw InputError(fmt::format(
      "{} is damaged or is not a checkpoint; remove it or give --checkpoint another path",
      settings_.path));
}

// Asking rank 0 costs a broadcast, so with each answer it says how many calls to let pass: at most
// twice as many as before, and about a twentieth of the interval.
bool Checkpoint::due() {
  if (!enabled() || --calls_until_ask_ > 0) return false;
  const double now = seconds_now();
  const auto calls = static_cast<double>(calls_between_asks_);
  const double fitting = calls * settings_.every_seconds / 20 / std::max(now - last_asked_, 1e-9);
  std::array<Index, 2> answer{now - last_saved_ >= settings_.every_seconds ? 1 : 0,
                              static_cast<Index>(std::clamp(fitting, 1.0, 2 * calls))};
  world_.broadcast(answer);
  last_asked_ = now;
  calls_until_ask_ = calls_between_asks_ = answer[1];
  return answer[0] != 0;
}

void Checkpoint::save(std::span<const std::byte> state) {
  if (!enabled() || !world_.is_root()) return;
  const PhaseScope phase(Phase::write);
  Header header{magic, container_version, version_, padded(command_), fingerprint_, state.size()};
  header.checksum = checksum_of(header, state);
  OutputFile file(settings_.path);
  file.write(std::as_bytes(std::span(&header, 1)));
  file.write(state);
  file.sync();
  if (current_is_good_) {
    // A link rather than a rename, so that the path names a whole checkpoint at every moment.
    const std::string previous = settings_.path + ".previous";
    std::error_code no_links_here;
    fs::remove(previous, no_links_here);
    fs::create_hard_link(settings_.path, previous, no_links_here);
  }
  file.commit();
  current_is_good_ = true;
  last_saved_ = seconds_now();
}

}  // namespace starling
