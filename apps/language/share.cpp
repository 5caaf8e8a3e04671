#include "share.hpp"

#include <fmt/core.h>

#include <starling/memory.hpp>
#include <starling/shared_image.hpp>
#include <starling/timeline.hpp>

#include "weight_cache.hpp"

namespace starling::language {
namespace {

constexpr Index piece_bytes = Index{1} << 20;

/// Some whole panels of a slice, and where the file has them.
struct Piece {
  Index slice;
  Range rows;  ///< Counted within the slice.
  Index row_bytes;
  Index offset;
  Index cache_offset;

  Index bytes() const { return rows.size() * row_bytes; }
};

std::vector<Piece> pieces_of(const std::vector<Slice>& slices) {
  std::vector<Piece> pieces;
  for (Index slice = 0; const auto& [matrix, rows] : slices) {
    const Index row_bytes = matrix->row_bytes();
    const Index step = round_up(divide_up(piece_bytes, row_bytes), nn::Weights::panel_rows);
    // A matrix lies twice as far into the cache as into the file, to leave room for the checksums.
    for (Index top = 0; top < rows.size(); top += step) {
      pieces.push_back(
          {slice,
           {top, std::min(top + step, rows.size())},
           row_bytes,
           matrix->offset + (rows.begin + top) * row_bytes,
           2 * matrix->offset + (rows.begin + top) * (row_bytes + WeightCache::check_bytes)});
    }
    ++slice;
  }
  return pieces;
}

Index bytes_in(std::span<const Piece> pieces) {
  Index bytes = 0;
  for (const Piece& piece : pieces) bytes += piece.bytes();
  return bytes;
}

std::vector<std::string> paths_of(const World& world, const GgufFile* file) {
  std::vector<std::string> paths = world.is_root() ? file->paths() : std::vector<std::string>();
  world.broadcast(paths);
  return paths;
}

class Loader {
 public:
  Loader(Job& job, const std::vector<nn::Weights>& matrices) : job_(job), matrices_(matrices) {}

  void read(const GgufFile& file, std::span<const Piece> pieces) {
    job_.progress.start("reading the model", bytes_in(pieces));
    for (const Piece& piece : pieces) {
      read(file, piece);
      store(piece);
    }
  }

  /// Rank 0 gives each rank a piece in turn, so that they all unpack and write at once.
  Index send_missing(const GgufFile& file) {
    std::vector<std::vector<Piece>> wanted(job_.world.size());
    Index bytes = 0;
    std::size_t turns = 0;
    for (int rank = 1; rank < job_.world.size(); ++rank) {
      wanted[rank] = job_.world.receive<Piece>(rank);
      bytes += bytes_in(wanted[rank]);
      turns = std::max(turns, wanted[rank].size());
    }
    if (bytes > 0) job_.progress.start("sending the model", bytes);
    for (std::size_t turn = 0; turn < turns; ++turn) {
      for (int rank = 1; rank < job_.world.size(); ++rank) {
        if (turn >= wanted[rank].size()) continue;
        read(file, wanted[rank][turn]);
        job_.world.send(rows_.values(), rank);
        job_.progress.advance(wanted[rank][turn].bytes());
      }
    }
    return bytes;
  }

  void fetch(WeightCache& cache, std::span<const Piece> pieces) {
    job_.progress.start("receiving the model", bytes_in(pieces));
    std::vector<Piece> missing;
    for (const Piece& piece : pieces) {
      const PhaseScope phase(Phase::read);
      cache.read(piece.cache_offset, room_for(piece)) ? store(piece) : missing.push_back(piece);
    }
    job_.world.send(missing, 0);
    cache.expect(bytes_in(missing));
    for (const Piece& piece : missing) {
      const View<std::byte> rows = room_for(piece);
      job_.world.receive_into(rows_.values(), 0);
      store(piece);
      const PhaseScope phase(Phase::write);
      cache.write(piece.cache_offset, rows);
    }
  }

 private:
  View<std::byte> room_for(const Piece& piece) {
    rows_.reshape(piece.rows.size(), piece.row_bytes);
    return rows_.view();
  }

  void read(const GgufFile& file, const Piece& piece) {
    const PhaseScope phase(Phase::read);
    room_for(piece);
    file.read_at(piece.offset, rows_.values());
  }

  void store(const Piece& piece) {
    matrices_[narrow<std::size_t>(piece.slice)].store(piece.rows.begin, rows_.values());
    job_.progress.advance(piece.bytes());
  }

  Job& job_;
  const std::vector<nn::Weights>& matrices_;
  Grid<std::byte> rows_;
};

}  // namespace

Share::Share(Job& job, const GgufFile* file, const Architecture& model, const Plan& plan,
             const ModelOptions& options)
    : memory_(1, plan.weight_bytes(model, job.world.rank())) {
  const World& world = job.world;
  prefer_huge_pages(memory_.values());
  const std::vector<Slice> slices = plan.slices(model, world.rank());
  for (std::byte* next = memory_.values().data(); const Slice& slice : slices) {
    nn::Weights& matrix = matrices_.emplace_back(slice.weights());
    matrix.data = std::exchange(next, next + matrix.bytes());
    const Range biases = slice.matrix->biases;
    matrix.biases = model[slice.rows.shifted(biases.begin).within(biases)];
  }

  const std::vector<std::string> paths = paths_of(world, file);
  const auto sees_file = find_local_readers(world, paths, options.route);
  std::uint64_t identity = 0;
  if (world.is_root() && std::ranges::count(sees_file, 0) > 0) {
    for (const std::string& path : paths) identity = fingerprint_of_file(path, identity);
  }
  world.broadcast(identity);

  const std::vector<Piece> pieces = pieces_of(slices);
  Loader loader(job, matrices_);
  bool has_lost = false;
  if (world.is_root()) {
    loader.read(*file, pieces);
    bytes_sent_ = loader.send_missing(*file);
  } else if (sees_file[world.rank()] != 0) {
    loader.read(GgufFile(paths[0]), pieces);
    world.send(std::vector<Piece>(), 0);
  } else {
    const auto limit = static_cast<Index>(is_simulated() ? 0 : options.cache_gigabytes * 1e9);
    WeightCache cache(options.cache, limit, world.ranks_on_host(), identity, bytes_in(pieces));
    loader.fetch(cache, pieces);
    has_lost = limit > 0 && cache.has_lost_rows();
  }
  if (const Index ranks = world.sum(has_lost ? 1 : 0); ranks > 0) {
    job.warn(
        fmt::format("{} of the ranks could not keep all their weights, and will be sent them "
                    "again; give --cache a folder on a disk with room, or raise --cache-size",
                    ranks));
  }
}

}  // namespace starling::language
