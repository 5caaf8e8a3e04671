#include "apps/checkpoint_options.hpp"

#include <sys/stat.h>

#include <array>

#include "core/checksum.hpp"
#include "core/output_file.hpp"
#include "io/input_file.hpp"

namespace starling {
namespace {

/// Any write alters it: a program can set a file's time of modification, but not that of change.
std::uint64_t stamp_of(const std::string& path, std::uint64_t seed) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return seed;
  const std::array<Index, 5> marks{status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                                   status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  return checksum(std::as_bytes(std::span(marks)), seed);
}

std::uint64_t stamp_of(const std::vector<std::string>& paths) {
  std::uint64_t stamp = 0;
  for (const std::string& path : paths) stamp = stamp_of(path, stamp);
  return stamp;
}

}  // namespace

void declare_checkpoint(Options& options, CheckpointSettings& settings) {
  options.add("checkpoint", settings.path, "PATH",
              "Save progress there, and resume from it if it exists");
  options
      .add("checkpoint-every", settings.every_seconds, "SECONDS",
           "Time between saves (default: 60, or more where saves are slow)")
      .at_least(0);
}

void declare_even_shares(Options& options, bool& even) {
  options.add_flag("even-shares", even, "Give every rank the same work, however slow it is");
}

void require_clear_of(const CheckpointSettings& settings, const std::vector<std::string>& files) {
  if (settings.path.empty()) return;
  for (const char* ending : {".previous", ".part1", ".part2"}) {
    for (const std::string& file : files) require_distinct(settings.path + ending, file);
  }
}

std::uint64_t fingerprint_of_file(const std::string& path, std::uint64_t seed) {
  constexpr Index largest_read_whole = 64'000'000;
  constexpr Index samples = 64;
  const InputFile file(path);
  if (file.size() <= largest_read_whole) return file.checksum(seed);
  return file.checksum(stamp_of(path, seed), file.size() / samples, 16 << 10);
}

Checkpoint::Fingerprint unless_changed(const std::vector<std::string>& inputs,
                                       Checkpoint::Fingerprint fingerprint) {
  return [inputs, fingerprint = std::move(fingerprint), stamp = stamp_of(inputs)] {
    if (stamp_of(inputs) != stamp) return stamp;
    const std::uint64_t found = fingerprint();
    return stamp_of(inputs) == stamp ? found : stamp;
  };
}

}  // namespace starling
