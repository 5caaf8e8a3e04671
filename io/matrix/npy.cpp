// NumPy's format: a magic string, a version, a Python dictionary as text, and then the values.
#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cstring>
#include <map>
#include <numeric>

#include <starling/half.hpp>
#include <starling/input_file.hpp>
#include <starling/text.hpp>

#include "matrix/formats.hpp"
#include "table/cells.hpp"

namespace starling {
namespace {

constexpr Index longest_header = Index{1} << 20;

struct Half {
  std::uint16_t bits;

  explicit operator double() const { return from_half(bits); }
};

struct ElementType {
  Index size = 0;
  bool is_double = false;
  void (*convert)(const std::byte* from, std::span<double> to) = nullptr;
};

template <class Stored>
ElementType element_type() {
  const auto convert = [](const std::byte* from, std::span<double> to) {
    for (double& value : to) {
      Stored stored;
      std::memcpy(&stored, from, sizeof stored);
      from += sizeof stored;
      value = static_cast<double>(stored);
    }
  };
  return {sizeof(Stored), std::numeric_limits<Stored>::digits > std::numeric_limits<float>::digits,
          convert};
}

const std::map<std::string_view, ElementType>& element_types() {
  static const std::map<std::string_view, ElementType> types{
      {"f2", element_type<Half>()},         {"f4", element_type<float>()},
      {"f8", element_type<double>()},       {"b1", element_type<std::uint8_t>()},
      {"i1", element_type<std::int8_t>()},  {"u1", element_type<std::uint8_t>()},
      {"i2", element_type<std::int16_t>()}, {"u2", element_type<std::uint16_t>()},
      {"i4", element_type<std::int32_t>()}, {"u4", element_type<std::uint32_t>()},
      {"i8", element_type<std::int64_t>()}, {"u8", element_type<std::uint64_t>()}};
  return types;
}

std::string_view without_leading(std::string_view text, std::string_view letters) {
  return text.substr(std::min(text.find_first_not_of(letters), text.size()));
}

class NpyReader final : public MatrixReader, public NpyFile {
 public:
  explicit NpyReader(const std::string& path) : file_(path) {
    read_header();
    parse_type(value_of("descr"));
    parse_shape(value_of("shape"));
    const std::string_view order = value_of("fortran_order");
    by_columns_ = order.starts_with("True");
    if (!by_columns_ && !order.starts_with("False")) refuse_header();
    if (by_columns_ && shape_.size() > 2) {
      refuse("has three axes or more in Fortran's order; save numpy.ascontiguousarray of it");
    }
    const Index held = (file_.size() - data_offset_) / type_.size;
    if (static_cast<double>(held) <
        std::accumulate(shape_.begin(), shape_.end(), 1.0, std::multiplies<double>())) {
      refuse(fmt::format("is truncated: it holds {} of its {} values; copy it again", held,
                         joined(shape_, "x")));
    }
  }

  void take_as_matrix(const MatrixRequest& request) {
    std::vector<Index> sides = shape_;
    const std::size_t most_axes = request.takes_stacks ? 3 : 2;
    if (sides.empty() || sides.size() > most_axes) {
      refuse(fmt::format("holds an array of {} dimensions; reshape it to {}", sides.size(),
                         most_axes));
    }
    info_.axes = static_cast<int>(sides.size());
    if (info_.axes == 1) {
      sides.insert(request.vector_as == VectorAs::row ? sides.begin() : sides.end(), 1);
    } else if (info_.axes == 3) {
      info_.planes = sides[0];
      sides = {sides[0] * sides[1], sides[2]};
      if (sides[0] > longest_matrix_side) refuse("has too many rows in all its planes");
    }
    info_.rows = sides[0];
    info_.columns = sides[1];
  }

  const std::vector<Index>& shape() const override { return shape_; }

  Storage storage() const override {
    return {data_offset_, kind_, type_.size, big_endian_, by_columns_};
  }

  const void* in_memory(char kind, Index element_bytes) const override {
    if (kind_ != kind || type_.size != element_bytes || big_endian_ || by_columns_) return nullptr;
    const std::byte* values = file_.in_memory(data_offset_);
    return reinterpret_cast<std::uintptr_t>(values) % element_bytes == 0 ? values : nullptr;
  }

  Bytes read_stored_rows(Range rows) override {
    const Index row_bytes = row_length() * type_.size;
    Bytes bytes(narrow<std::size_t>(rows.size() * row_bytes));
    file_.read_at(data_offset_ + rows.begin * row_bytes, bytes);
    return bytes;
  }

  std::vector<double> read_rows(Range rows) override {
    const Index width = row_length();
    std::vector<double> values(narrow<std::size_t>(rows.size() * width));
    if (!by_columns_ || width == 1) {
      read_values(rows.begin * width, values);
      return values;
    }
    std::vector<double> column(narrow<std::size_t>(rows.size()));
    for (Index x = 0; x < width; ++x) {
      read_values(x * shape_[0] + rows.begin, column);
      starling::copy(View<const double>(column.data(), rows.size(), 1),
                     View(values.data() + x, rows.size(), 1, width));
    }
    return values;
  }

  MatrixInfo info() const override { return info_; }

  void read(const MatrixSink& sink) override {
    const Index height = by_columns_ ? info_.columns : info_.rows;
    const Index width = by_columns_ ? info_.rows : info_.columns;
    Grid<double> stored;
    Grid<double> turned;
    for_each_block(Block::of(height, width), [&](Block block) {
      stored.reshape(block.rows.size(), block.columns.size());
      read_values(block.rows.begin * width + block.columns.begin, stored.values());
      if (!by_columns_) return sink.set(block, stored.view());
      turned.reshape(stored.columns(), stored.rows());
      for (Index i = 0; i < turned.rows(); ++i) {
        for (Index j = 0; j < turned.columns(); ++j) turned(i, j) = stored(j, i);
      }
      sink.set(block.transposed(), turned.view());
    });
  }

 private:
  Index row_length() const {
    if (shape_.empty()) return 1;
    return std::accumulate(shape_.begin() + 1, shape_.end(), Index{1}, std::multiplies());
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    throw InputError(fmt::format("{} {}", file_.path(), cause));
  }
  [[noreturn]] void refuse_header() const {
    refuse("has a damaged .npy header; save it again with numpy.save");
  }

  void read_header() {
    std::uint8_t version = 0;
    file_.read_at(6, std::as_writable_bytes(std::span(&version, 1)));
    if (version < 1 || version > 3) {
      refuse(fmt::format("is in version {} of the .npy format; 1 to 3 can be read", version));
    }
    std::uint32_t length = 0;
    const auto field = std::as_writable_bytes(std::span(&length, 1)).first(version == 1 ? 2 : 4);
    file_.read_at(8, field);
    if (length > longest_header) refuse_header();
    header_.resize(length);
    file_.read_at(8 + std::ssize(field), std::as_writable_bytes(std::span(header_)));
    data_offset_ = 8 + std::ssize(field) + length;
    std::ranges::replace(header_, '"', '\'');
  }

  /// The header from the value of `key` on.
  std::string_view value_of(std::string_view key) const {
    const std::size_t colon = header_.find(':', header_.find(fmt::format("'{}'", key)));
    if (colon == std::string::npos) refuse_header();
    return without_leading(std::string_view(header_).substr(colon + 1), " ");
  }

  void parse_type(std::string_view text) {
    const bool is_record = text.starts_with('[');
    if (!is_record && !text.starts_with('\'')) refuse_header();
    const std::string_view name = text.substr(1, text.find('\'', 1) - 1);
    const auto type = element_types().find(without_leading(name, "<>|="));
    if (type == element_types().end()) {
      refuse(fmt::format("holds {}; only real numbers of up to 64 bits can be read",
                         is_record ? "records" : "values of the type " + table::excerpt(name)));
    }
    type_ = type->second;
    kind_ = type->first[0];
    big_endian_ = name.starts_with('>');
    info_.is_double = type_.is_double;
  }

  void parse_shape(std::string_view text) {
    if (!text.starts_with('(')) refuse_header();
    // Python 2 wrote an L after a long integer.
    for (text = without_leading(text.substr(1), " "); !text.starts_with(')');) {
      const auto [end, failure] =
          std::from_chars(text.data(), text.data() + text.size(), shape_.emplace_back());
      if (failure != std::errc() || shape_.back() < 0) refuse_header();
      if (shape_.back() == 0) refuse("holds an empty array");
      if (shape_.back() > longest_matrix_side) {
        refuse(fmt::format("has more than {} rows or columns", longest_matrix_side));
      }
      text = without_leading({end, text.data() + text.size()}, "L, ");
    }
  }

  void read_values(Index first, std::span<double> values) {
    bytes_.reshape(std::ssize(values), type_.size);
    file_.read_at(data_offset_ + first * type_.size, bytes_.values());
    for (Index i = 0; big_endian_ && i < bytes_.rows(); ++i) {
      std::ranges::reverse(bytes_.view().row(i));
    }
    type_.convert(bytes_.values().data(), values);
  }

  InputFile file_;
  std::string header_;
  Index data_offset_ = 0;
  std::vector<Index> shape_;
  MatrixInfo info_;
  ElementType type_;
  char kind_ = 'f';
  bool big_endian_ = false;
  bool by_columns_ = false;
  Grid<std::byte> bytes_;
};

}  // namespace

std::unique_ptr<MatrixReader> open_npy(const std::string& path, const MatrixRequest& request) {
  auto reader = std::make_unique<NpyReader>(path);
  reader->take_as_matrix(request);
  return reader;
}

std::unique_ptr<NpyFile> open_npy_file(const std::string& path) {
  return InputFile(path).head(6) == npy_magic ? std::make_unique<NpyReader>(path) : nullptr;
}

std::string npy_header(const std::vector<Index>& shape, char kind, Index element_bytes) {
  const std::string dictionary =
      fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}{}), }}", kind,
                  element_bytes, joined(shape, ", "), shape.size() == 1 ? "," : "");
  // The values start at a multiple of 64 bytes, and at byte 128 as in NumPy's own files.
  const Index length = std::max<Index>(round_up(std::ssize(dictionary) + 11, 64), 128) - 10;
  return std::string(npy_magic) +
         std::string{1, 0, static_cast<char>(length % 256), static_cast<char>(length / 256)} +
         fmt::format("{:{}}\n", dictionary, length - 1);
}

}  // namespace starling
