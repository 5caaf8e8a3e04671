#include "apps/checkpoint_options.hpp"

#include <sys/stat.h>

#include <array>

#include "core/checksum.hpp"
#include "io/input_file.hpp"

namespace starling {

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

std::uint64_t fingerprint_of_file(const std::string& path, std::uint64_t seed) {
  constexpr Index largest_read_whole = 64'000'000;
  constexpr Index samples = 64;
  const InputFile file(path);
  if (file.size() <= largest_read_whole) return file.checksum(seed);
  struct stat status {};
  if (fstat(file.descriptor(), &status) != 0) throw InputError("cannot examine " + path);
  const std::array<Index, 3> marks{file.size(), status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
  return file.checksum(checksum(std::as_bytes(std::span(marks)), seed), file.size() / samples,
                       16 << 10);
}

}  // namespace starling
