#include "route.hpp"

#include <fmt/core.h>

#include <array>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <optional>

#include <starling/bytes.hpp>
#include <starling/input_file.hpp>
#include <starling/output_file.hpp>
#include <starling/shared_image.hpp>
#include <starling/timeline.hpp>

namespace starling {
namespace {

namespace fs = std::filesystem;

/// What tells a file from every other, on one host or across a network file system. A copy gets
/// another inode and another change time, which no program can set; so does a file that is edited.
/// The sample guards against a file system that makes these numbers up.
struct Identity {
  std::uint64_t inode = 0;
  Index size = 0;
  std::array<Index, 4> times{};
  std::uint64_t sample = 0;

  bool operator==(const Identity&) const = default;
};

Identity identity_of(const FileStamp& stamp, std::uint64_t sample = 0) {
  const auto& [inode, size, modified, changed, access] = stamp;
  return {inode, size, {modified[0], modified[1], changed[0], changed[1]}, sample};
}

Identity identity_of(const InputFile& file) {
  constexpr Index samples = 16;
  constexpr Index sample_bytes = 4096;
  const Index step = std::max(sample_bytes, file.size() / samples);
  return identity_of(file.stamp(), file.checksum(0, step, sample_bytes));
}

/// The checksum of every byte. Reading them all would take each node longer than its share of the
/// job, so that of a large file is kept, under the file's identity.
std::uint64_t checksum_of(const InputFile& file, const Identity& identity) {
  constexpr Index smallest_kept = Index{16} << 20;
  // A file may change again within the tick of its time stamp, which on FAT is two seconds.
  const bool has_settled = std::time(nullptr) - identity.times[2] > 2;
  if (identity.size < smallest_kept || !has_settled || cache_folder().empty()) {
    return file.checksum(0);
  }
  const std::uint64_t key = checksum(std::as_bytes(std::span(&identity, 1)));
  const fs::path note = fs::path(cache_folder()) / "checksums-1" / checksum_text(key);
  std::error_code no_cache;
  std::uint64_t hash = 0;
  if (std::ifstream(note) >> hash) return hash;
  hash = file.checksum(0);
  fs::create_directories(note.parent_path(), no_cache);
  try {
    OutputFile output(note, Recorded::no);
    output.write(fmt::format("{}\n", hash));
    output.commit();
  } catch (const Error&) {
    // Without a cache, the next run reads the file again.
  }
  return hash;
}

[[noreturn]] void refuse_local(const World& world, const std::string& cause) {
  throw InputError(
      fmt::format("--route local: rank {} {}; leave --route out to have the data sent to it",
                  world.rank(), cause));
}

/// A rank that has a copy and not the file itself proves it by the checksum of every byte.
void require_equal_copies(const World& world, const InputFile& file, const Identity& identity,
                          bool is_original) {
  const PhaseScope phase(Phase::read);
  const std::uint64_t mine = world.is_root() || !is_original ? checksum_of(file, identity) : 0;
  std::uint64_t original = mine;
  world.broadcast(original);
  if (!is_original && mine != original) {
    refuse_local(world, fmt::format("has a {} that differs from rank 0's", file.path()));
  }
}

/// One checksum for what this rank sees of many files: their stamps and a sample of the first, or
/// all their bytes.
std::uint64_t checksum_of_all(const std::vector<std::string>& paths, bool every_byte) {
  const PhaseScope phase(Phase::read);
  std::uint64_t hash = 0;
  for (const std::string& path : paths) {
    Identity identity = identity_of(FileStamp::of(path).value_or(FileStamp{}));
    try {
      if (every_byte || &path == paths.data()) {
        const InputFile file(path, Recorded::no);
        identity = identity_of(file);
        if (every_byte) identity = {.sample = checksum_of(file, identity)};
      }
    } catch (const InputError&) {
      identity = {};
    }
    hash = checksum(std::as_bytes(std::span(&identity, 1)), hash);
  }
  return hash;
}

}  // namespace

std::vector<std::uint8_t> find_local_readers(const World& world,
                                             const std::vector<std::string>& paths,
                                             const std::string& route) {
  const auto compare = [&](std::uint64_t mine) {
    std::uint64_t original = mine;
    world.broadcast(original);
    return world.all_gather(std::array<std::uint8_t, 1>{mine == original});
  };
  if (route == "ship" || world.size() == 1) return compare(world.is_root() ? 1 : 0);
  std::vector<std::uint8_t> local = compare(checksum_of_all(paths, false));
  if (route != "local" || std::ranges::count(local, 0) == 0) return local;
  local = compare(checksum_of_all(paths, true));
  if (local[world.rank()] == 0) refuse_local(world, "lacks a file, or has one that differs");
  return local;
}

std::vector<std::uint8_t> find_local_readers(const World& world, const std::string& path,
                                             const std::string& route) {
  std::vector<std::uint8_t> local(world.size(), 0);
  local[0] = 1;
  if (route == "ship" || world.size() == 1) return local;

  std::optional<InputFile> file;
  Identity mine;
  try {
    mine = identity_of(file.emplace(path));
  } catch (const InputError& error) {
    if (world.is_root()) throw;
    if (route == "local") refuse_local(world, error.what());
  }
  Identity original = mine;
  world.broadcast(original);
  const std::array<std::uint8_t, 1> same{mine == original};
  local = world.all_gather(same);
  if (file && route == "local" && std::ranges::count(local, 0) > 0) {
    require_equal_copies(world, *file, mine, mine == original);
    std::ranges::fill(local, 1);
  }
  return local;
}

}  // namespace starling
