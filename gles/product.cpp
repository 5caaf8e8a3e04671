// With 16-bit floats, a product is put together from exact products of 5-bit digits (Ozaki's
// scheme). Slices i and j meet at level i + j, and a level weighs 1/32 of the one before. Six
// levels are 21 pairs of slices, and what is dropped is about 2^-30 of the lines' largest numbers.
#include "product.hpp"

#include <bit>
#include <cmath>

namespace starling::gles {
namespace {

Format format_for(const Context& context, bool half) {
  if (context.highp()) return half ? Format{8, 2} : Format{};
  return half ? Format{5, 3} : Format{5, 6, true};
}

float reciprocal(Index count) {
  return 1 / static_cast<float>(count);
}

int most_slices(const Operand& operand) {
  return std::ranges::max_element(operand.lines, {}, &Operand::Line::slices)->slices;
}

/// What shaders/digit_product.frag writes with 16-bit floats.
float whole_number_in(float texel) {
  const auto [x, y, z, w] = std::bit_cast<std::array<std::uint8_t, 4>>(texel);
  return static_cast<float>(8192 * (w - 128) + 128 * z - y - x);
}

double dot_product(Lines a, Index row, Lines b, Index column) {
  double sum = 0;
  for (Index k = 0; k < a.depth(); ++k) sum += double{a(row, k)} * b(column, k);
  return sum;
}

template <class Visit>
void in_steps(Index total, Index step, Visit visit) {
  for (Index first = 0; first < total; first += step) {
    visit(Range{first, std::min(first + step, total)});
  }
}

}  // namespace

Multiplier::Multiplier(Context& context, const Settings& settings)
    : context_(context),
      format_(format_for(context, settings.half)),
      operands_(context, format_, settings.resident_bytes) {}

void Multiplier::multiply(const MatrixProduct<float>& product) {
  const auto finish = [&](View<const double> sums, Range rows, Range columns) {
    const View<float> c = product.c.part(rows, columns);
    for (Index i = 0; i < c.rows(); ++i) {
      for (Index j = 0; j < c.columns(); ++j) {
        c(i, j) = static_cast<float>(product.accumulate ? c(i, j) + sums(i, j) : sums(i, j));
      }
    }
  };
  multiply({product.a, product.transpose_a}, {product.b, !product.transpose_b, product.b_stamp},
           finish);
}

void Multiplier::multiply(Lines a, Lines b, const Finish& finish) {
  operands_.forget_unstamped();
  const Index step = std::min(largest_block, context_.side());
  in_steps(a.count(), step, [&](Range rows) {
    in_steps(b.count(), step, [&](Range columns) {
      for (Grid<double>* grid : {&sums_, &totals_}) grid->reshape(rows.size(), columns.size());
      drawn_.reshape(rows.size(), columns.size());
      std::ranges::fill(sums_.values(), 0);
      in_steps(a.depth(), step,
               [&](Range ks) { add_block(a.part(rows, ks), b.part(columns, ks)); });
      finish(sums_.view(), rows, columns);
    });
  });
}

void Multiplier::add_block(Lines a, Lines b) {
  const auto left = operands_.get(a, Side::a);
  const auto right = operands_.get(b, Side::b);
  format_.digit_bits == 0 ? multiply_floats(*left, *right) : multiply_digits(*left, *right);

  const double weight = std::ldexp(1.0, format_.digit_bits * (format_.slices - 1));
  // Short sums are held to what a short chain of roundings would give.
  const double tolerance = std::min(5e-7, 3e-8 * static_cast<double>(a.depth() + 1));
  for (Index i = 0; i < a.count(); ++i) {
    for (Index j = 0; j < b.count(); ++j) {
      const auto& row = left->lines[narrow<std::size_t>(i)];
      const auto& column = right->lines[narrow<std::size_t>(j)];
      if (is_accurate(row, column, i, j, tolerance)) {
        sums_(i, j) += totals_(i, j) * weight * row.unit * column.unit;
      } else {
        sums_(i, j) += dot_product(a, i, b, j);
        ++counts_.on_cpu;
      }
    }
  }
  counts_.all += a.count() * b.count();
}

// Digits are relative to a line's largest number. They do not suffice where large numbers meet
// zeros, and the sum is made of small ones.
bool Multiplier::is_accurate(const Operand::Line& a, const Operand::Line& b, Index row,
                             Index column, double tolerance) const {
  if (!a.fits || !b.fits) return false;
  if (!format_.has_sizes || a.slices + b.slices - 1 <= format_.slices) return true;
  // The dropped levels add an error of deviation 6.5 units for each term. That must be small beside
  // the total, or beside the total that terms of these sizes give with random signs.
  const double least_total = 6.5 / tolerance;
  const double least_mean_size = least_total / (1 << 25);
  const double total = totals_(row, column) / least_total;
  const double terms_allowed = std::max(total * total, drawn_(row, column) / least_mean_size);
  return static_cast<double>(std::min(a.terms, b.terms)) <= terms_allowed ||
         static_cast<double>((a.is_term & b.is_term).count()) <= terms_allowed;
}

void Multiplier::multiply_floats(const Operand& a, const Operand& b) {
  const Index groups = a.width / 16;
  draw_and_read({.shader = {"shaders/float_product.frag"},
                 .textures = {{"a", a.textures.data()}, {"b", b.textures.data()}},
                 .uniforms = {{"width", {reciprocal(a.textures[0].columns())}},
                              {"groups", {static_cast<float>(groups)}}},
                 .instructions = 16 * a.width},
                a, b);
  std::ranges::copy(drawn_.values(), totals_.values().begin());
}

/// Leaves the product of the sizes in `drawn_`, if any level was dropped.
void Multiplier::multiply_digits(const Operand& a, const Operand& b) {
  const int levels = most_slices(a) + most_slices(b) - 1;
  std::ranges::fill(totals_.values(), 0);
  for (int level = 0; level < std::min(levels, format_.slices); ++level) {
    multiply_slices(a, 0, b, format_.slices - 1 - level, level + 1);
    const double weight = std::ldexp(1.0, format_.digit_bits * (format_.slices - 1 - level));
    std::ranges::transform(totals_.values(), drawn_.values(), totals_.values().begin(),
                           [&](double total, float sum) { return total + weight * sum; });
  }
  if (format_.has_sizes && levels > format_.slices) {
    multiply_slices(a, format_.slices, b, format_.slices, 1);
  }
}

void Multiplier::multiply_slices(const Operand& a, Index a_slice, const Operand& b, Index b_slice,
                                 Index count) {
  const float texel = reciprocal(a.textures[0].columns());
  const auto start_of = [&](Index slice) { return static_cast<float>(slice * a.width) * texel; };
  draw_and_read({.shader = {"shaders/digit_product.frag"},
                 .textures = {{"a_even", &a.textures.front()},
                              {"a_odd", &a.textures.back()},
                              {"b_even", &b.textures.front()},
                              {"b_odd", &b.textures.back()}},
                 .uniforms = {{"walk",
                               {start_of(a_slice) + texel / 2, start_of(b_slice) + texel / 2,
                                start_of(a_slice + count)}},
                              {"stride", {texel, 0}}},
                 .instructions = 16 * count * a.width + 32},
                a, b);
  if (context_.highp()) return;
  std::ranges::transform(drawn_.values(), drawn_.values().begin(), whole_number_in);
}

void Multiplier::draw_and_read(Draw draw, const Operand& a, const Operand& b) {
  const Index rows = a.textures[0].rows();
  const Index columns = b.textures[0].rows();
  if (target_.rows() < rows || target_.columns() < columns) {
    target_ =
        context_.texture(std::max(rows, target_.rows()), std::max(columns, target_.columns()));
  }
  draw.target = &target_;
  draw.rows = {0, drawn_.rows()};
  draw.columns = {0, drawn_.columns()};
  draw.coordinates = {{.scale = {reciprocal(columns), reciprocal(rows)}}};
  context_.draw(draw, as_bytes(drawn_.view()));
}

}  // namespace starling::gles
