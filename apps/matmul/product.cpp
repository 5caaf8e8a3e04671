#include "matmul/product.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include <starling/array_files.hpp>
#include <starling/bytes.hpp>
#include <starling/effort.hpp>
#include <starling/job_files.hpp>
#include <starling/memory.hpp>
#include <starling/text.hpp>
#include <starling/timeline.hpp>

#include "matmul/repeats.hpp"
#include "matmul/verify.hpp"

namespace starling::matmul {
namespace {

/// A checksum of the numbers that a file gives in this format, or nothing if it is refused.
std::optional<std::uint64_t> reading_of(const std::string& path, const TableFormat& format) {
  std::uint64_t hash = 0;
  const auto set = [&](Block, View<const double> values) {
    for (Index row = 0; row < values.rows(); ++row)
      hash = checksum(std::as_bytes(values.row(row)), hash);
  };
  try {
    open_matrix(path, {VectorAs::row, format})->read({set, [](std::span<const MatrixEntry>) {}});
  } catch (const InputError&) {
    return std::nullopt;
  }
  return hash;
}

/// An option given once holds for both files, but what one needs must not change the other.
std::array<TableFormat, 2> formats_of(const Settings& settings) {
  std::array<TableFormat, 2> told = settings.formats;
  std::array<TableFormat, 2> plain = settings.formats;
  std::vector<std::string> once;
  const auto share = [&](auto field, const char* option) {
    if (told[1].*field || !(told[0].*field)) return;
    told[1].*field = std::exchange(plain[0].*field, std::nullopt);
    once.emplace_back(option);
  };
  share(&TableFormat::header, "--header");
  share(&TableFormat::delimiter, "--delimiter");
  share(&TableFormat::decimal, "--decimal");
  if (once.empty() || settings.a_path == settings.b_path) return told;
  const auto b = reading_of(settings.b_path, plain[1]);
  if (b == reading_of(settings.b_path, told[1])) return told;
  const auto a = reading_of(settings.a_path, plain[0]);
  if ((!a && !b) || a == reading_of(settings.a_path, told[0])) return told;
  throw InputError(
      fmt::format("{} would change how both {} and {} are read; give it twice, for A and then B",
                  joined(once, " or "), settings.a_path, settings.b_path));
}

/// The files of a run. Only rank 0 opens them, but every rank learns what they hold.
struct Files {
  Files(const World& world, const Settings& settings) {
    if (world.is_root()) open(settings);
    world.broadcast(shape);
    world.broadcast(is_double);
  }

  void open(const Settings& settings) {
    const PhaseScope phase(Phase::read);
    if (!settings.out_path.empty() && !settings.dry_run) c.emplace(settings.out_path);
    const Index size = settings.size.value_or(1);
    shape = settings.shape.value_or(Shape{size, size, size});
    if (!settings.has_files()) return;

    const auto formats = formats_of(settings);
    a = open_matrix(settings.a_path, {VectorAs::row, formats[0]});
    b = open_matrix(settings.b_path, {VectorAs::column, formats[1]});
    const MatrixInfo left = a->info();
    const MatrixInfo right = b->info();
    if (left.columns != right.rows) {
      throw InputError(fmt::format(
          "{} is {}x{} and {} is {}x{}: the first needs as many columns as the second has rows",
          settings.a_path, left.rows, left.columns, settings.b_path, right.rows, right.columns));
    }
    shape = {left.rows, left.columns, right.columns};
    is_double = left.is_double || right.is_double;
    c_axes = left.axes + right.axes - 2;
  }

  std::unique_ptr<MatrixReader> a, b;
  std::optional<MatrixWriter> c;
  Shape shape;
  bool is_double = false;
  int c_axes = 2;
};

/// What the poorest rank has for matrices, if `sharers` ranks divide its host.
double memory_for_matrices(const Job& job, const Settings& settings, int sharers) {
  // For the blocks on their way to and from files, and for the threads' stacks and packed operands.
  const double reserve = 24e6 + 10e6 * job.threads;
  const double bytes = settings.megabytes
                           ? *settings.megabytes * 1e6
                           : static_cast<double>(available_memory(sharers)) - reserve;
  return std::max(job.world.min(bytes), 0.0);
}

std::string remedy_for(const Request& request, double node_memory) {
  const std::string each =
      fmt::format("with one rank and {} for matrices on each", size_text(node_memory));
  if (const auto nodes = ranks_needed(request, node_memory)) {
    return fmt::format("it needs {} {}", counted(*nodes, "node"), each);
  }
  if (request.scheme == Scheme::grid && request.rows == 0) {
    return fmt::format("it needs more than {} nodes {}", most_planned_ranks, each);
  }
  Request free = request;
  free.scheme = Scheme::grid;
  free.rows = free.columns = 0;
  return fmt::format("without {} {}",
                     request.rows > 0 ? "--grid" : "--plan phineas, which puts all of B on each,",
                     remedy_for(free, node_memory));
}

Request request_for(const Job& job, const Settings& settings, const Files& files) {
  constexpr Index gpu_block = 512;
  const bool is_double =
      settings.precision.empty() ? files.is_double : settings.precision == "double";
  return {.shape = files.shape,
          .scheme = settings.scheme == "phineas" ? Scheme::phineas : Scheme::grid,
          .element_bytes = is_double ? 8 : 4,
          .verifies = settings.verify,
          // Nodes may differ in their devices, but all must have one plan.
          .grain = job.world.max(is_double || job.device.chains_along_k() ? 1 : gpu_block),
          .parts = settings.parts,
          .rows = settings.grid_rows,
          .columns = settings.grid_columns};
}

Plan plan_for(const Job& job, const Settings& settings, const Request& request, int ranks,
              double memory) {
  if (Index{request.rows} * request.columns > ranks) {
    throw InputError(fmt::format("--grid {}x{} needs {} ranks, but the job has {}", request.rows,
                                 request.columns, Index{request.rows} * request.columns, ranks));
  }
  if (const auto plan = choose_plan(request, ranks, memory)) return *plan;
  const auto [m, k, n] = request.shape;
  const double elements =
      static_cast<double>(m * k) + static_cast<double>(k * n) + static_cast<double>(m * n);
  throw InputError(fmt::format(
      "the {} product, with {} of matrices, does not fit in the memory of {}; {}",
      request.shape.text(), size_text(elements * request.element_bytes), counted(ranks, "rank"),
      remedy_for(request, memory_for_matrices(job, settings, 1))));
}

/// Which of two NaNs an instruction passes on depends on the kernel, and so on the cuts. Returns
/// how many values are not finite.
template <class T>
Index make_nans_alike(std::span<T> values) {
  const Index not_finite = std::ranges::count_if(values, [](T x) { return !std::isfinite(x); });
  const auto is_nan = [](T x) { return std::isnan(x); };
  if (not_finite > 0) std::ranges::replace_if(values, is_nan, std::numeric_limits<T>::quiet_NaN());
  return not_finite;
}

/// One run in one precision.
template <class T>
class Product {
 public:
  Product(Job& job, const Settings& settings, Files& files, Outcome& outcome)
      : job_(job), settings_(settings), files_(files), outcome_(outcome) {}

  void run(double memory) {
    if (plan_.seat_of(job_.world.rank())) repeats_.emplace(job_, settings_, plan_, memory, shares_);
    if (settings_.has_files()) {
      const auto [m, k, n] = plan_.shape;
      read(files_.a.get(), settings_.a_path, Block::of(m, k), shares_.a);
      read(files_.b.get(), settings_.b_path, Block::of(k, n), shares_.b);
    } else {
      shares_.a.generate(job_.seed);
      shares_.b.generate(job_.seed);
    }
    if (repeats_) outcome_.seconds = repeats_->run();
    if (settings_.verify) check();
    if (!repeats_) return;
    outcome_.resumed_from = repeats_->loop().resumed_from();
    if (!settings_.leaves_product) collect();
  }

 private:
  /// Starts the file of C. A rank alone works on the matrices where they lie, if that is in memory.
  Shares<T> make_shares() {
    const auto [m, k, n] = plan_.shape;
    if (files_.c) files_.c->start<T>({m, n, files_.c_axes});
    if (files_.c) c_ = static_cast<T*>(files_.c->append_in_memory(m * n * Index{sizeof(T)}));
    if (job_.world.size() > 1) return {plan_, job_.world.rank()};
    return {plan_, 0, {in_memory(files_.a.get()), in_memory(files_.b.get()), c_}};
  }

  // Nothing writes there: only ranks that trade their pieces write to those of A and B.
  static T* in_memory(const MatrixReader* reader) {
    return reader ? static_cast<T*>(const_cast<void*>(reader->in_memory('f', sizeof(T)))) : nullptr;
  }

  /// Collective. Sends the ranks their shares from where rank 0 has a matrix, if that is in memory.
  bool send_from_memory(const MatrixReader* reader, Block whole, Share<T>& share) {
    const View<T> values(in_memory(reader), whole.rows.size(), whole.columns.size());
    bool is_there = values.data() != nullptr;
    job_.world.broadcast(is_there);
    if (!is_there) return false;
    const PhaseScope phase(Phase::read);
    const Spread<T> shares = share.spread(plan_);
    const auto send = [&](Block block) {
      job_.world.barrier();  // or messages would pile up
      const View<T> part = reader ? part_of(values, whole, block) : View<T>();
      redistribute(job_.world, Spread<T>::on_root(block, part), shares);
    };
    const Index rows = divide_up(Index{1} << 19, whole.columns.size());
    for (Index top = 0; top < whole.rows.end; top += rows)
      send(Block{{top, top + rows}, whole.columns}.within(whole));
    return true;
  }

  void read(MatrixReader* reader, const std::string& path, Block whole, Share<T>& share) {
    if (share.is_borrowed() || send_from_memory(reader, whole, share)) return;
    bool warned = false;
    const auto convert = [&](std::span<const double> doubles, std::span<T> values, Index row,
                             Index left) {
      std::ranges::copy(doubles, values.begin());
      for (std::size_t at = 0; at < values.size(); ++at) {
        const bool is_lost = std::isinf(values[at]) || (values[at] == 0 && !warned);
        if (!is_lost || values[at] == doubles[at]) continue;
        const std::string place = fmt::format("{}, row {}, column {}: {}", path, row + 1,
                                              left + static_cast<Index>(at) + 1, doubles[at]);
        if (std::isinf(values[at])) {
          throw InputError(place + " is too large for single precision; use --precision double");
        }
        job_.warn(place + " becomes 0 in single precision; --precision double keeps it");
        warned = true;
      }
    };
    const Effort effort(extension_of(path) == ".npy" ? "matrix_read" : "table_byte",
                        reader != nullptr ? FileStamp::of(path).value_or(FileStamp{}).size : 0);
    deal_matrix(job_, reader, share.spread(plan_), convert);
  }

  void check() {
    const auto [error, row, column] = verify(job_.world, plan_, shares_, job_.seed);
    const std::string place = fmt::format("row {}, column {} of the product", row + 1, column + 1);
    if (std::isinf(error) && settings_.has_files()) {
      throw InputError(
          fmt::format("--verify: {} is not finite; A or B holds NaN or infinity, or "
                      "the sum overflows this precision",
                      place));
    }
    // The half-precision backend keeps about three digits of each term.
    const double bound =
        rounding_bound<T>(plan_) + (job_.device.name().ends_with(":half") ? 5e-3 : 0);
    if (error > bound) {
      if (repeats_) repeats_->loop().discard();  // or the next run would resume from the wrong sums
      throw Error(
          fmt::format("--verify: {} is wrong by {:.2g}, where rounding explains at most "
                      "{:.2g}; a node may be faulty",
                      place, error, bound));
    }
    outcome_.max_error = error;
  }

  /// Streams C through rank 0, for its checksum and its file.
  void collect() {
    const auto [m, k, n] = plan_.shape;
    std::optional<MatrixWriter>& file = files_.c;
    bool by_columns = file && file->by_columns();
    repeats_->crew().broadcast(by_columns);
    const auto write = [&](const Grid<T>& block) {
      if (c_ != nullptr) return;
      const PhaseScope phase(Phase::write);
      const bool is_text = extension_of(settings_.out_path) != ".npy";
      const Effort effort(is_text ? "table_number" : "", is_text ? std::ssize(block.values()) : 0);
      file->write(block.view());
    };
    const bool is_shown = !file && settings_.has_files() && m <= 12 && n <= 12;
    const Index not_finite = gather(false, [&](const Grid<T>& block) {
      outcome_.checksum = checksum(std::as_bytes(block.values()), outcome_.checksum);
      if (file && !by_columns) write(block);
      if (!is_shown) return;
      for (const T value : block.values()) outcome_.cells.push_back(fmt::format("{}", value));
    });
    if (by_columns) gather(true, write);
    if (not_finite > 0) {
      job_.warn(
          fmt::format("{} of the product's elements are not finite; A or B holds NaN or "
                      "infinity, or a sum overflows this precision",
                      not_finite));
    }
    if (file) file->commit();
  }

  /// The blocks that rank 0 takes, in row-major or column-major order, depend on the shape alone.
  /// Returns how many of their elements are not finite.
  Index gather(bool by_columns, const std::function<void(const Grid<T>&)>& take) {
    const Block whole = Block::of(plan_.shape.m, plan_.shape.n);
    job_.progress.start("gathering", whole.size());
    Index not_finite = 0;
    Grid<T> values;
    for_each_block(by_columns ? whole.transposed() : whole, [&](Block block) {
      if (c_ != nullptr) {
        T* first = c_ + block.rows.begin * plan_.shape.n + block.columns.begin;
        values = Grid<T>::borrowing(first, block.rows.size(), block.columns.size());
      }
      if (!shares_.c.is_borrowed()) {
        gather_block(repeats_->crew(), shares_.c.spread(plan_),
                     by_columns ? block.transposed() : block, values);
      }
      if (job_.world.is_root()) {
        const Effort effort("matrix_checksum", block.size() * Index{sizeof(T)});
        not_finite += make_nans_alike(values.values());
        take(values);
      }
      job_.progress.advance(block.size());
      repeats_->loop().offer_save();
    });
    return not_finite;
  }

  Job& job_;
  const Settings& settings_;
  Files& files_;
  Outcome& outcome_;
  Plan& plan_ = outcome_.plan;
  T* c_ = nullptr;  // on rank 0, if the file of C is in memory
  Shares<T> shares_ = make_shares();
  std::optional<Repeats<T>> repeats_;  // on the working ranks
};

}  // namespace

Outcome multiply(Job& job, const Settings& settings) {
  Files files(job.world, settings);
  const int ranks = settings.planned_ranks.value_or(job.world.size());
  const double memory =
      memory_for_matrices(job, settings, settings.planned_ranks ? 1 : job.world.ranks_on_host());
  Outcome outcome{plan_for(job, settings, request_for(job, settings, files), ranks, memory)};
  if (settings.dry_run) return outcome;
  if (outcome.plan.element_bytes == sizeof(double)) {
    Product<double>(job, settings, files, outcome).run(memory);
  } else {
    Product<float>(job, settings, files, outcome).run(memory);
  }
  return outcome;
}

}  // namespace starling::matmul
