#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <starling/block.hpp>
#include <starling/io/table.hpp>
#include <starling/output_file.hpp>

namespace starling {

constexpr Index longest_matrix_side = std::numeric_limits<std::int32_t>::max();

struct MatrixInfo {
  Index rows = 0;
  Index columns = 0;
  int axes = 2;            ///< A .npy file may hold a vector, a scalar or a stack of matrices.
  bool is_double = false;  ///< Whether the file may hold numbers that single precision cannot.
  Index planes = 1;        ///< Of a stack, whose `rows` are those of all its planes together.
};

struct MatrixEntry {
  std::int32_t row;
  std::int32_t column;
  double value;
};

/// Where a reader puts what it reads, in the file's own order. The matrix starts as zeros.
struct MatrixSink {
  std::function<void(Block, View<const double>)> set;
  std::function<void(std::span<const MatrixEntry>)> add;
};

/// Streams a matrix of any size out of a file. Bad contents throw an InputError that names the
/// place.
class MatrixReader {
 public:
  virtual ~MatrixReader() = default;

  virtual MatrixInfo info() const = 0;
  /// About how many values `read` will deliver, for a progress bar.
  virtual Index value_count() const { return info().rows * info().columns; }
  /// The values row by row, if they lie so in memory already, in that type. Otherwise null.
  /// `kind` is as in `npy_header`.
  virtual const void* in_memory(char /*kind*/, Index /*element_bytes*/) const { return nullptr; }
  /// Call it once.
  virtual void read(const MatrixSink& sink) = 0;
};

/// How a one-dimensional array is taken.
enum class VectorAs : std::uint8_t { row, column };

/// What the caller makes of a file.
struct MatrixRequest {
  VectorAs vector_as = VectorAs::column;
  TableFormat format;
  /// The names of a table's columns to take, in this order. Left empty, it takes all.
  std::vector<std::string> columns;
  bool takes_stacks = false;  ///< Whether a .npy file may have three axes.
};

/// Opens a .npy file, a Matrix Market file or a text table, whichever the contents are.
std::unique_ptr<MatrixReader> open_matrix(const std::string& path, const MatrixRequest& request);

/// A .npy file of real numbers in any shape.
class NpyFile {
 public:
  virtual ~NpyFile() = default;

  /// How the values lie in the file.
  struct Storage {
    Index offset = 0;
    char kind = 'f';  ///< As in `npy_header`.
    Index element_bytes = 0;
    bool big_endian = false;
    bool by_columns = false;
  };

  virtual const std::vector<Index>& shape() const = 0;
  virtual Storage storage() const = 0;
  /// As `MatrixReader::in_memory`.
  virtual const void* in_memory(char kind, Index element_bytes) const = 0;
  /// Some places along the first axis, in row-major order. A scalar has one.
  virtual std::vector<double> read_rows(Range rows) = 0;
  /// The same as they are stored, unless that is by columns.
  virtual Bytes read_stored_rows(Range rows) = 0;
};

/// Null if the file is of another format.
std::unique_ptr<NpyFile> open_npy_file(const std::string& path);
/// All that precedes the values in a row-major, little-endian .npy file. `kind` is f, i, u or b.
std::string npy_header(const std::vector<Index>& shape, char kind, Index element_bytes);

/// Streams a matrix into a .npy, .csv or .mtx file. Text has the fewest digits that read back.
class MatrixWriter {
 public:
  explicit MatrixWriter(const std::string& path, Recorded recorded = Recorded::yes);

  /// If so, `write` takes the blocks that `for_each_block` gives for the transpose, each
  /// transposed.
  bool by_columns() const { return format_ == Format::market; }

  /// T is float, double or Index, and the blocks are of that type.
  template <class T>
  void start(const MatrixInfo& info);
  template <class T>
  void write(View<const T> block);
  /// In place of `write`, where the file is a .npy file in memory: the room for all the values, to
  /// be filled row by row. Otherwise null.
  void* append_in_memory(Index bytes) {
    return format_ == Format::npy ? file_.append_in_memory(bytes) : nullptr;
  }
  void commit() { file_.commit(); }

 private:
  enum class Format : std::uint8_t { npy, csv, market };
  static Format format_of(const std::string& path);

  Format format_;
  OutputFile file_;
  Index columns_ = 0;
  Index written_ = 0;
};

}  // namespace starling
