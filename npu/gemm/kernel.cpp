#include "gemm/kernel.hpp"

#include "operations/rates.hpp"

namespace starling::npu {
namespace {

template <class Wide, class Element>
View<const Wide> widened(View<const Element> block, Grid<Wide>& wide) {
  if constexpr (std::same_as<Wide, Element>) {
    return block;
  } else {
    wide.reshape(block.rows(), block.columns());
    std::transform(block.data(), block.data() + wide.values().size(), wide.values().begin(),
                   [](Element number) { return static_cast<Wide>(number); });
    return std::as_const(wide).view();
  }
}

template <class Element>
class Multiplier {
  static constexpr bool whole = std::integral<Element>;
  using Sum = std::conditional_t<whole, std::int32_t, float>;
  /// Holds every product of two elements, and of whole numbers every block's sum, exactly.
  using Wide = std::conditional_t<whole, double, float>;

 public:
  Multiplier(const MatrixUnit& unit, const GemmPlan& plan, const Geometry& geometry, Index row)
      : block_(plan.block),
        preamble_(geometry.preamble),
        firings_(geometry.firings_a_block()),
        first_row_(row % geometry.sharers * plan.block.m),
        transposed_(unit.transposed_b),
        rectify_(plan.product.rectify) {}

  void operator()(const Firing& firing) const {
    const auto [m, k, n] = block_;
    const View<const Element> a(firing.input<Element>(0).data(), m, k);
    const View<const Element> b(firing.input<Element>(1).data(), transposed_ ? n : k,
                                transposed_ ? k : n);
    const View<Sum> c(firing.output<Sum>(0).data(), m, n);
    const Index step = firing.index % firings_;
    if (step < preamble_) return take_bias(b, step * k - first_row_, c);
    multiply(a, b, c, step > 0);
    if (rectify_ && step + 1 == firings_) {
      // A comparison, unlike max, lets a NaN through.
      for (Sum& sum : firing.output<Sum>(0)) sum = sum < 0 ? 0 : sum;
    }
  }

 private:
  /// The rows of `bias` are those of `c` from `top` on.
  void take_bias(View<const Element> bias, Index top, View<Sum> c) const {
    const Range rows = Range{top, top + block_.k}.within({0, c.rows()});
    for (Index i = rows.begin; i < rows.end; ++i) {
      for (Index j = 0; j < c.columns(); ++j) {
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number here
        c(i, j) = static_cast<Sum>(transposed_ ? bias(j, i - top) : bias(i - top, j));
      }
    }
  }

  void multiply(View<const Element> a, View<const Element> b, View<Sum> c, bool adds) const {
    thread_local Grid<Wide> wide_a;
    thread_local Grid<Wide> wide_b;
    MatrixProduct<Wide> product{
        .a = widened(a, wide_a), .b = widened(b, wide_b), .transpose_b = transposed_};
    if constexpr (whole) {
      thread_local Grid<double> exact;
      exact.reshape(c.rows(), c.columns());
      product.c = exact.view();
      core_arithmetic().run(product);
      for (Sum* sum = c.data(); const double term : exact.values()) {
        *sum = static_cast<Sum>((adds ? *sum : 0) + static_cast<Index>(term));
        ++sum;
      }
    } else {
      product.c = c;
      product.accumulate = adds;
      core_arithmetic().run(product);
    }
  }

  Shape block_;
  Index preamble_;
  Index firings_;
  Index first_row_;
  bool transposed_;
  bool rectify_;
};

}  // namespace

Kernel product_kernel(const MatrixUnit& unit, const GemmPlan& plan, const Geometry& geometry,
                      Index row) {
  Kernel kernel{.cycles = unit.cycles(plan.block), .stack_bytes = unit.stack_bytes};
  if (geometry.preamble > 0) {
    const double copying = unit.cycles({plan.block.m, 0, plan.block.n});
    kernel.cycles_of = [=, multiplying = kernel.cycles](Index firing) {
      return firing % geometry.firings_a_block() < geometry.preamble ? copying : multiplying;
    };
  }
  const auto body = [&]<class Element>(Element) {
    kernel.body = Multiplier<Element>(unit, plan, geometry, row);
    return std::move(kernel);
  };
  switch (plan.product.type) {
    case Type::int8:
      return body(std::int8_t{});
    case Type::int16:
      return body(std::int16_t{});
    case Type::bf16:
      return body(Bf16{});
    case Type::fp16:
      return body(Fp16{});
    case Type::fp32:
      break;
  }
  return body(float{});
}

}  // namespace starling::npu
