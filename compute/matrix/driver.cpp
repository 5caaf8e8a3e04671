// The blocking of a product, for any instruction set. Each thread takes a rectangle of C. It packs
// a block of B, which stays in its level 2 cache, and passes strips of A and C over that block.
#include "matrix/driver.hpp"

#include <omp.h>
#include <sys/mman.h>

#include <limits>

#include "core/crowding.hpp"
#include "kernels.hpp"
#include "matrix/microkernel.hpp"

namespace starling::cpu {
namespace {

constexpr Index strips_in_a_band = 8;  // so that a band of a transposed A is whole cache lines

/// Share `part` of [0, total), cut at multiples of `grain` as evenly as can be.
Range share_of(Index total, Index grain, Index part, Index parts) {
  const Index grains = divide_up(total, grain);
  return Range{grains * part / parts * grain, grains * (part + 1) / parts * grain}.within(
      {0, total});
}

/// The longest step of at most `limit` that cuts `total` into nearly equal multiples of `grain`.
Index even_step(Index total, Index limit, Index grain) {
  const Index grains = std::max<Index>(divide_up(total, grain), 1);
  return divide_up(grains, divide_up(grains, std::max<Index>(limit / grain, 1))) * grain;
}

/// One thread's work on a product, in its own part of the workspace.
template <class T>
class Worker {
 public:
  Worker(const Microkernel<T>& kernel, const MatrixProduct<T>& product, const Epilogue<T>& epilogue,
         T* workspace)
      : kernel_(kernel),
        product_(product),
        epilogue_(epilogue),
        packed_b_(workspace),
        packed_a_(packed_b_ + block_size(kernel)),
        edge_(packed_a_ + band_size(kernel)) {}

  static Index workspace_size(const Microkernel<T>& kernel) {
    const Index tile = kernel.blocking.rows * kernel.blocking.vectors * kernel.lanes;
    return round_up(block_size(kernel) + band_size(kernel) + tile, cache_line);
  }

  void multiply(Range rows, Range columns) {
    const Index depth = product_.depth();
    const Index k_step = even_step(depth, kernel_.blocking.depth, line);
    const Index column_step = even_step(columns.size(), block_size(kernel_) / k_step, tile_width_);
    for (Index left = columns.begin; left < columns.end; left += column_step) {
      const Range block = Range{left, left + column_step}.within(columns);
      for (Index k = 0; k == 0 || k < depth; k += k_step) {
        multiply_block(rows, Range{k, k + k_step}.within({0, depth}), block);
      }
    }
  }

 private:
  static constexpr Index line = cache_line / sizeof(T);

  static Index block_size(const Microkernel<T>& kernel) {
    return kernel.blocking.block_bytes / Index{sizeof(T)};
  }
  /// A band's rows are a line longer than they need be, which spreads them over the cache's sets.
  static Index band_size(const Microkernel<T>& kernel) {
    return strips_in_a_band * kernel.blocking.rows * (kernel.blocking.depth + line);
  }

  void multiply_block(Range rows, Range ks, Range columns) {
    pack_b(ks, columns);
    const Index height = kernel_.blocking.rows;
    fetches_ = static_cast<int>(divide_up(height, divide_up(columns.size(), tile_width_)));
    const bool finishes = ks.end == product_.depth() && epilogue_.finish;
    const bool reuses_c = finishes && epilogue_.consumes_c && !accumulates(ks);
    for (Index top = rows.begin; top < rows.end; top += strips_in_a_band * height) {
      const Range band = Range{top, top + strips_in_a_band * height}.within(rows);
      const View<const T> a = band_of_a(band, ks);
      for (Index row = band.begin; row < band.end; row += height) {
        const Range strip{row, std::min(row + height, band.end)};
        const View<T> c = product_.c.part(strip.shifted(reuses_c ? rows.begin - row : 0), columns);
        multiply_strip(a.part(strip.shifted(-top)), c, accumulates(ks));
        if (finishes) epilogue_.finish(c, strip, columns);
      }
    }
  }

  bool accumulates(Range ks) const { return product_.accumulate || ks.begin > 0; }

  /// Lays the block out as panels one tile wide. The last is filled up to whole vectors with zeros.
  void pack_b(Range ks, Range columns) {
    for (Index left = 0; left < columns.size(); left += tile_width_) {
      const Range part = Range{left, left + tile_width_}.shifted(columns.begin).within(columns);
      const View<T> panel(packed_b_ + left * ks.size(), ks.size(), part.size(),
                          round_up(part.size(), kernel_.lanes));
      if (panel.stride() != panel.columns()) {
        std::fill_n(panel.data(), panel.rows() * panel.stride(), T{0});
      }
      if (product_.transpose_b) {
        kernel_.transpose(product_.b.part(part, ks), panel);
      } else {
        kernel_.copy(product_.b.part(ks, part), panel);
      }
    }
  }

  View<const T> band_of_a(Range rows, Range ks) {
    if (!product_.transpose_a) return product_.a.part(rows, ks);
    const View<T> band(packed_a_, rows.size(), ks.size(), kernel_.blocking.depth + line);
    kernel_.transpose(product_.a.part(ks, rows), band);
    return band;
  }

  View<const T> strip_of_a(View<const T> a) {
    const int clashing = kernel_.blocking.clashing_bytes;
    if (product_.transpose_a || clashing == 0) return a;
    if ((a.stride() * Index{sizeof(T)} + 256) % clashing >= 512) return a;
    const View<T> strip(packed_a_, a.rows(), a.columns(), kernel_.blocking.depth + line);
    kernel_.copy(a, strip);
    return strip;
  }

  void multiply_strip(View<const T> source, View<T> c, bool accumulate) {
    const View<const T> a = strip_of_a(source);
    const auto& multiply = kernel_.multiply[static_cast<std::size_t>(c.rows() - 1)];
    Tile<T> tile{.a = a.data(),
                 .a_stride = static_cast<std::ptrdiff_t>(a.stride()),
                 .b = packed_b_,
                 .c = c.data(),
                 .c_stride = static_cast<std::ptrdiff_t>(c.stride()),
                 .depth = static_cast<std::ptrdiff_t>(a.columns()),
                 .accumulate = accumulate,
                 .next_a_stride = static_cast<std::ptrdiff_t>(source.stride())};
    // The strip's tiles share out the fetching of the next strip's rows of A.
    int fetched = 0;
    const auto aim_ahead = [&](bool at_next_strip) {
      tile.next_c = at_next_strip ? &c(c.rows(), 0) : tile.c + tile_width_;
      tile.next_a = &source(a.rows() + std::min(fetched, kernel_.blocking.rows - 1), 0);
      tile.next_a_rows = std::min(fetches_, kernel_.blocking.rows - fetched);
      fetched += tile.next_a_rows;
    };
    Index left = 0;
    for (; left + tile_width_ <= c.columns(); left += tile_width_) {
      aim_ahead(left + tile_width_ == c.columns());
      multiply[kernel_.blocking.vectors - 1](tile);
      tile.b += tile_width_ * tile.depth;
      tile.c += tile_width_;
    }
    if (left == c.columns()) return;

    // The last tile may end inside a vector, so it is computed in a copy.
    const View<T> rest = c.part({0, c.rows()}, {left, c.columns()});
    const View<T> edge(edge_, rest.rows(), rest.columns(), tile_width_);
    if (accumulate) {
      std::fill_n(edge_, edge.rows() * tile_width_, T{0});
      kernel_.copy(rest, edge);
    }
    aim_ahead(true);
    tile.c = edge_;
    tile.c_stride = static_cast<std::ptrdiff_t>(tile_width_);
    multiply[(static_cast<int>(rest.columns()) - 1) / kernel_.lanes](tile);
    kernel_.copy(edge, rest);
  }

  const Microkernel<T>& kernel_;
  const MatrixProduct<T>& product_;
  const Epilogue<T>& epilogue_;
  Index tile_width_ = kernel_.blocking.vectors * kernel_.lanes;
  int fetches_ = 0;  // rows of A that one tile fetches ahead
  T* packed_b_;
  T* packed_a_;
  T* edge_;
};

/// Memory that the calling thread keeps from call to call. It lies in huge pages where the system
/// has them: small ones fall on the level 2 cache unevenly, and a block then evicts part of itself.
template <class T>
View<T> workspace(Index rows, Index columns) {
  constexpr Index huge_page = Index{2} << 20;
  thread_local Grid<std::byte> memory;
  const Index bytes = round_up(rows * columns * Index{sizeof(T)}, huge_page);
  const bool grows = bytes + huge_page > memory.columns();
  if (grows) memory.reshape(1, bytes + huge_page);
  void* start = memory.values().data();
  std::size_t room = memory.values().size();
  std::align(huge_page, static_cast<std::size_t>(bytes), start, room);
  if (grows) madvise(start, static_cast<std::size_t>(bytes), MADV_HUGEPAGE);
  return {static_cast<T*>(start), rows, columns};
}

/// All the rank's threads, if there is enough to do to repay waking them.
template <class T>
int threads_for(const MatrixProduct<T>& product, int lanes) {
  constexpr Index least_multiply_adds = 32768;
  if (omp_get_level() > 0) return 1;
  const Index work = product.c.rows() * divide_up(product.c.columns(), lanes) * product.depth();
  // A smaller team would make OpenMP end the other threads, and start them again for the next call.
  return repays_threads(work, least_multiply_adds) ? omp_get_max_threads() : 1;
}

/// Of how many columns a grid of `threads` rectangles should be, for the largest to finish soonest.
int grid_columns(Index rows, Index vectors, int threads) {
  // Packing a vector of B, and fetching an element of A, in multiply-adds.
  constexpr double packing = 4;
  constexpr double fetching = 0.25;
  int best = 1;
  double least = std::numeric_limits<double>::infinity();
  for (int columns = 1; columns <= threads; ++columns) {
    if (threads % columns != 0) continue;
    const double cost = (static_cast<double>(divide_up(rows, threads / columns)) + packing) *
                        (static_cast<double>(divide_up(vectors, columns)) + fetching);
    if (cost < least) least = cost, best = columns;
  }
  return best;
}

}  // namespace

template <class T>
void multiply(const MatrixProduct<T>& product, const Epilogue<T>& epilogue) {
  const View<T> c = product.c;
  if (c.empty()) return;
  const Microkernel<T>& kernel = microkernel<T>();
  const int threads = threads_for(product, kernel.lanes);
  const View<T> workspaces = workspace<T>(threads, Worker<T>::workspace_size(kernel));

  const auto work = [&](int thread, int team) {
    const int across = grid_columns(c.rows(), divide_up(c.columns(), kernel.lanes), team);
    const Range rows = share_of(c.rows(), 1, thread / across, team / across);
    const Range columns = share_of(c.columns(), kernel.lanes, thread % across, across);
    if (rows.empty()) return;
    Worker<T>(kernel, product, epilogue, &workspaces(thread, 0)).multiply(rows, columns);
  };
  if (threads == 1) return work(0, 1);
#pragma omp parallel
  work(omp_get_thread_num(), omp_get_num_threads());
}

template void multiply(const MatrixProduct<float>&, const Epilogue<float>&);
template void multiply(const MatrixProduct<double>&, const Epilogue<double>&);

void run(const MatrixProduct<float>& operation) {
  multiply(operation);
}

void run(const MatrixProduct<double>& operation) {
  multiply(operation);
}

}  // namespace starling::cpu
