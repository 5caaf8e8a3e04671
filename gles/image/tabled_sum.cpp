#include "image/tabled_sum.hpp"

#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "image/tiles.hpp"

namespace starling::gles::image {
namespace {

constexpr std::size_t taps_a_term = 4;  // The sum of their bytes is a column of the table.
constexpr Index product_rows = 32;
constexpr Index terms_a_draw = 16;

/// The largest power of two of which a number other than 0 is a multiple.
double grain_of(double number) {
  int exponent = 0;
  const auto digits = static_cast<std::uint64_t>(std::frexp(std::abs(number), &exponent) * 0x1p53);
  return std::ldexp(1, exponent - 53 + std::countr_zero(digits));
}

/// As counted in the code that lima makes of tabled_sum.frag.
Index instructions_for(std::span<const std::vector<Tap>> terms, int bytes) {
  Index count = 12;
  for (const auto& term : terms) count += 4 * std::ssize(term) + Index{5} * bytes - 1;
  return count;
}

}  // namespace

int FixedPoint::bytes() const {
  return most < 0x1p8 ? 1 : most < 0x1p16 ? 2 : most < 0x1p24 ? 3 : 4;
}

TabledSum::TabledSum(std::vector<Tap> taps, const FixedPoint& input, int bytes) : input_(input) {
  std::erase_if(taps, [](const Tap& tap) { return tap.weight == 0; });
  std::ranges::stable_sort(taps, {}, &Tap::weight);
  double positive = 0;
  double negative = 0;
  double grain = HUGE_VAL;
  for (const Tap& tap : taps) {
    if (terms_.empty() || terms_.back().size() == taps_a_term ||
        terms_.back().front().weight != tap.weight) {
      terms_.emplace_back();
    }
    terms_.back().push_back(tap);
    (tap.weight < 0 ? negative : positive) += std::abs(tap.weight);
    grain = std::min(grain, grain_of(tap.weight) * input.unit);
  }
  // In this order, kernels that differ only in their weights share a program.
  std::ranges::stable_sort(terms_, {}, [](const Term& term) { return term.size(); });

  // Each product from the table is within half a unit, and the sum needs room for that both ways.
  const double slack = std::ceil(static_cast<double>(terms_.size()) * input.bytes() / 2);
  const double span = input.most * input.unit;
  const double room = std::ldexp(1, 8 * bytes) - 2 * slack - 3;
  const double unit =
      std::max(grain, std::ldexp(2, std::ilogb((positive + negative) * span / room)));
  const double bias = std::ceil(negative * span / unit) + slack;
  bias_ = static_cast<std::int64_t>(bias);
  output_ = {.most = bias + std::ceil(positive * span / unit) + slack,
             .least = (positive - negative) * input.least - bias * unit,
             .unit = unit,
             .error = (positive + negative) * input.error + (unit > grain ? slack * unit : 0)};
}

Index TabledSum::instructions() const {
  return instructions_for(terms_, input_.bytes());
}

Texture TabledSum::products_of(Context& context, std::span<const Term> terms,
                               std::int64_t bias) const {
  Grid<std::uint32_t> table(std::ssize(terms) * input_.bytes(), 255 * std::ssize(terms.back()) + 1);
  for (Index row = 0; const Term& term : terms) {
    double step = term.front().weight * input_.unit / output_.unit;
    for (int limb = 0; limb < input_.bytes(); ++limb, ++row, step *= 256) {
      for (int alike = 0; alike < table.columns(); ++alike) {
        const std::int64_t product = std::llrint(step * alike) + (row == 0 ? bias : 0);
        table(row, alike) = static_cast<std::uint32_t>(product);
      }
    }
  }
  Texture products = context.texture(product_rows, largest_side);
  context.write(products, as_bytes(table.view()));
  return products;
}

Texture TabledSum::apply(Context& context, const Texture& image, Index rows, Index columns,
                         View<std::uint32_t> result) const {
  const auto most = narrow<std::size_t>(std::min(terms_a_draw, product_rows / input_.bytes()));
  Texture total;
  for (std::size_t done = 0; done < terms_.size(); done += most) {
    const auto terms = std::span(terms_).subspan(done, std::min(most, terms_.size() - done));
    std::string calls = "#define TERMS";
    std::vector<float> ways;
    for (const Term& term : terms) {
      calls += fmt::format(" add_term({});", term.size());
      for (const Tap& tap : term) {
        const auto [x, y] = texel_of(image, tap.column, tap.row).offset;
        ways.insert(ways.end(), {x, y});
      }
    }
    const Texture products = products_of(context, terms, done == 0 ? bias_ : 0);
    const Texture& earlier = done == 0 ? image : total;
    const Shader shader{
        "image/tabled_sum.frag",
        {{"BYTES", input_.bytes()}, {"TAPS", std::ssize(ways) / 2}, {"EARLIER", done > 0}},
        calls + "\n"};
    total = render(context,
                   {.shader = shader,
                    .rows = {0, rows},
                    .columns = {0, columns},
                    .textures = {{"image", &image}, {"earlier", &earlier}, {"products", &products}},
                    .coordinates = {texel_of(image), texel_of(earlier)},
                    .uniforms = {{"ways", ways}},
                    .instructions = 2 * instructions_for(terms, input_.bytes())},
                   done + most >= terms_.size() ? as_bytes(result) : View<std::byte>());
  }
  return total;
}

}  // namespace starling::gles::image
