#include "filter/fourier_plan.hpp"

#include <bit>
#include <cmath>
#include <numeric>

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

/// What a sum in single precision meets, for samples of at most 1.
struct Sum {
  explicit Sum(std::span<const Tap> taps) {
    double negative = 0;
    for (const Tap& tap : taps) {
      magnitude += std::abs(tap.weight);
      negative -= std::min(tap.weight, 0.0F);
      error += (std::max(negative, magnitude - negative) + std::abs(tap.weight)) * 0x1p-24;
      whole &= tap.weight == std::trunc(tap.weight);
    }
  }

  double magnitude = 0;
  double error = 0;  // at worst
  bool whole = true;
};

double worst_levels_off(const ConvolutionPlan& direct, float divisor, double largest_sample) {
  const Sum first(direct.first);
  const Sum second(direct.second);
  const double gain = direct.second.empty() ? 1 : second.magnitude;
  if (first.whole && second.whole && first.magnitude * gain * largest_sample <= 0x1p24) return 0;
  return (first.error * gain + first.magnitude * second.error) * largest_sample / std::abs(divisor);
}

/// Takes the next digit out of `rest`.
FourierPlan::Digit take_digit(Grid<double>& rest, double error) {
  const std::span<double> values = rest.values();
  const double norm =
      std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
  FourierPlan::Digit digit{Grid<double>(rest.rows(), rest.columns()),
                           std::ldexp(1, std::ilogb(norm * error / 0.45) + 1)};
  for (std::size_t i = 0; i < values.size(); ++i) {
    digit.weights.values()[i] = std::nearbyint(values[i] / digit.step);
    values[i] -= digit.weights.values()[i] * digit.step;
  }
  return digit;
}

}  // namespace

std::optional<FourierPlan> FourierPlan::of(View<const float> kernel, float divisor,
                                           const ConvolutionPlan& direct, int sample_bytes) {
  const double largest_sample = (1 << 8 * sample_bytes) - 1;
  const bool is_slow =
      direct.second.empty() && std::ssize(direct.first) >= least_taps_a_byte * sample_bytes;
  const Sum sum(direct.first);
  if (!std::isnormal(sum.magnitude) || !std::isfinite(Sum(direct.second).magnitude) ||
      (!is_slow && worst_levels_off(direct, divisor, largest_sample) <= 0.7)) {
    return std::nullopt;
  }
  Grid<double> rest(kernel.rows(), kernel.columns());
  for (Index row = 0; row < kernel.rows(); ++row) std::ranges::copy(kernel.row(row), &rest(row, 0));
  const bool whole =
      std::ranges::all_of(rest.values(), [](double w) { return w == std::trunc(w); });
  const double allowed = whole ? 0 : 0.25 * std::abs(divisor) / largest_sample;
  FourierPlan plan;
  for (double lost = HUGE_VAL; lost > allowed;) {
    plan.digits.push_back(take_digit(rest, worst_error(kernel)));
    lost = 0;
    for (const double weight : rest.values()) lost += std::abs(weight);
  }
  return plan;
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
