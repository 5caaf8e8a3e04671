#pragma once

#include <functional>

#include "operand.hpp"

namespace starling::gles {

/// Matrix products in single precision. An element depends only on its own line of each operand, so
/// its bits are the same however M and N are cut.
class Multiplier {
 public:
  /// Takes a finished block of the product, which has not yet been rounded to single precision.
  using Finish = std::function<void(View<const double> sums, Range rows, Range columns)>;

  explicit Multiplier(Context& context, const Settings& settings = {});

  void multiply(Lines a, Lines b, const Finish& finish);
  void multiply(const MatrixProduct<float>& product);

  const ProductSums& counts() const { return counts_; }

 private:
  void add_block(Lines a, Lines b);
  void multiply_floats(const Operand& a, const Operand& b);
  void multiply_digits(const Operand& a, const Operand& b);
  void multiply_slices(const Operand& a, Index a_slice, const Operand& b, Index b_slice,
                       Index count);
  void draw_and_read(Draw draw, const Operand& a, const Operand& b);
  bool is_accurate(const Operand::Line& a, const Operand::Line& b, Index row, Index column,
                   double tolerance) const;

  Context& context_;
  Format format_;
  ResidentOperands operands_;
  ProductSums counts_;
  Texture target_;
  Grid<float> drawn_;    // What the last draw gave.
  Grid<double> totals_;  // The product of the current blocks, in their lines' units.
  Grid<double> sums_;    // The product of all blocks so far.
};

}  // namespace starling::gles
