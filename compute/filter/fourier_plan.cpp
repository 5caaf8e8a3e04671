#include "filter/fourier_plan.hpp"

#include <bit>
#include <cmath>

namespace starling {
namespace {

constexpr Index least_taps_a_byte = 360;  // below this, the direct sum is faster
constexpr Index shortest_side = 8;        // the doubles of the widest vector

Index longest_side(Index kernel_side) {
  return std::max<Index>(256, std::bit_ceil(narrow<std::uint32_t>(2 * kernel_side)));
}

/// The most by which a tile's sums can be off, for two planes of bytes and weights of norm 1. This
/// is Percival's bound (Math. Comp. 72, 2003): each level of the three transforms adds one rounding
/// of a sum, and every second level those of a complex product and of its twiddle factor.
double worst_error(View<const float> kernel) {
  const auto points =
      static_cast<double>(longest_side(kernel.rows()) * longest_side(kernel.columns()));
  return 255 * std::sqrt(2 * points) * 3 * std::log2(points) * 6 * 0x1p-53;
}

}  // namespace

std::optional<FourierPlan> FourierPlan::of(View<const float> kernel, float divisor,
                                           const ConvolutionPlan& direct, int sample_bytes) {
  if (!direct.second.empty() || std::ssize(direct.first) < least_taps_a_byte * sample_bytes) {
    return std::nullopt;
  }
  double squares = 0;
  for (const Tap& tap : direct.first) squares += double{tap.weight} * tap.weight;
  if (!std::isnormal(squares)) return std::nullopt;

  FourierPlan plan{Grid<double>(kernel.rows(), kernel.columns(), 0)};
  plan.step = std::ldexp(1, std::ilogb(std::sqrt(squares) * worst_error(kernel) / 0.45) + 1);
  double lost = 0;
  bool whole = true;
  for (const auto& [row, column, weight] : direct.first) {
    plan.weights(row, column) = std::nearbyint(weight / plan.step);
    lost += std::abs(plan.weights(row, column) * plan.step - weight);
    whole &= weight == std::trunc(weight);
  }
  const double allowed = whole ? 0 : 0.25 * std::abs(divisor) / (1 << 8 * sample_bytes);
  return lost <= allowed ? std::optional(std::move(plan)) : std::nullopt;
}

Index FourierPlan::tile_side(Index length, Index kernel_side) {
  const auto work = [&](Index side) {
    return divide_up(length, side - kernel_side + 1) * side *
           (16 + std::countr_zero(narrow<std::uint32_t>(side)));
  };
  Index best = longest_side(kernel_side);
  for (Index side = best / 2; side >= std::max(kernel_side, shortest_side); side /= 2) {
    if (work(side) < work(best)) best = side;
  }
  return best;
}

}  // namespace starling
