#include "operand.hpp"

#include <cmath>

namespace starling::gles {
namespace {

using Line = Operand::Line;

int exponent_of(double value) {
  int exponent = 0;
  std::frexp(value, &exponent);
  return exponent;
}

/// Notes the line's terms, and returns the size of the largest.
float survey(std::span<const float> values, Line& line) {
  float largest = 0;
  for (std::size_t k = 0; k < values.size(); ++k) {
    line.fits = line.fits && std::isfinite(values[k]);
    line.is_term[k] = values[k] != 0;
    largest = std::max(largest, std::abs(values[k]));
  }
  line.terms = static_cast<Index>(line.is_term.count());
  return largest;
}

/// The texels of shaders/float_product.frag. Exponents run from 1 to 97, and it takes 64 from each,
/// so that no product or sum of 512 leaves the range of normal floats.
void write_floats(std::span<const float> values, float largest, Line& line,
                  std::span<std::uint8_t> texels) {
  const int offset = 97 - exponent_of(largest);
  line.unit = std::ldexp(1.0, 64 - 24 - offset);
  for (std::size_t k = 0; k < values.size(); ++k) {
    if (values[k] == 0) continue;
    int exponent = 0;
    const auto significand = static_cast<int>(std::frexp(std::abs(values[k]), &exponent) * 0x1p24F);
    exponent += offset;
    if (exponent < 1) {
      line.fits = false;
      continue;
    }
    for (int byte = 0; byte < 3; ++byte) {
      texels[4 * k + byte] = static_cast<std::uint8_t>(significand >> (8 * byte));
    }
    texels[4 * k + 3] = static_cast<std::uint8_t>(values[k] < 0 ? 128 - exponent : 128 + exponent);
  }
}

/// Ozaki's splitting. `digits` has a row for each slice, the most significant first.
void write_digits(std::span<const float> values, float largest, Format format, Line& line,
                  View<std::uint8_t> digits) {
  const int half = 1 << (format.digit_bits - 1);
  const int top_shift = format.digit_bits * (format.slices - 1);
  line.unit = std::ldexp(1.0, exponent_of(largest / std::ldexp(half - 1.0, top_shift)));
  const double scale = 1 / line.unit;
  int raised = 0;
  for (int slice = 0; slice < format.slices; ++slice) raised += half << (format.digit_bits * slice);

  for (Index k = 0; k < std::ssize(values); ++k) {
    const double scaled = values[narrow<std::size_t>(k)] * scale;
    const auto whole = static_cast<int>(std::lrint(scaled));
    if (whole != scaled) line.slices = std::numeric_limits<std::int8_t>::max();
    for (int slice = 0; slice < format.slices; ++slice) {
      const int digit =
          (whole + raised) >> (top_shift - slice * format.digit_bits) & (2 * half - 1);
      digits(slice, k) = static_cast<std::uint8_t>(digit);
      if (digit != half) line.slices = std::max(line.slices, slice + 1);
    }
    if (format.has_sizes) {
      digits(format.slices, k) = static_cast<std::uint8_t>((std::abs(whole) >> top_shift) + half);
    }
  }
}

/// Deals a line's slices to the rows of the two textures, four digits at a time.
void deal(View<const std::uint8_t> digits, Format format, Side side, std::uint8_t* even,
          std::uint8_t* odd) {
  for (Index place = 0; place < digits.rows(); ++place) {
    const Index slice =
        side == Side::b && place < format.slices ? format.slices - 1 - place : place;
    for (Index k = 0; k < digits.columns(); k += 8) {
      even = std::copy_n(&digits(slice, k), 4, even);
      odd = std::copy_n(&digits(slice, k + 4), 4, odd);
    }
  }
}

/// Calls `write(index, values, largest)` for each line that is finite.
template <class Write>
void for_each_line(Lines block, std::vector<Line>& lines, Write write) {
  std::vector<float> values(narrow<std::size_t>(block.depth()));
  for (Index index = 0; index < block.count(); ++index) {
    for (Index k = 0; k < block.depth(); ++k) values[narrow<std::size_t>(k)] = block(index, k);
    const float largest = survey(values, lines[narrow<std::size_t>(index)]);
    if (lines[narrow<std::size_t>(index)].fits) write(index, values, largest);
  }
}

}  // namespace

Operand::Operand(Context& context, Lines block, Format format, Side side)
    : lines(narrow<std::size_t>(block.count())) {
  if (format.digit_bits == 0) {
    width = round_up(block.depth(), 16);
    Grid<std::uint8_t> texels(block.count(), 4 * width, 0);
    for (Index byte = 3; byte < std::ssize(texels.values()); byte += 4) texels(0, byte) = 128;
    for_each_line(block, lines, [&](Index index, std::span<const float> values, float largest) {
      write_floats(values, largest, lines[narrow<std::size_t>(index)], texels.view().row(index));
    });
    textures.push_back(context.upload(as_bytes(texels.view())));
    return;
  }
  const auto zero = static_cast<std::uint8_t>(1 << (format.digit_bits - 1));
  Grid<std::uint8_t> digits(format.slices + format.has_sizes, round_up(block.depth(), 32), zero);
  width = digits.columns() / 8;
  Grid<std::uint8_t> even(block.count(), 4 * width * digits.rows(), zero);
  Grid<std::uint8_t> odd(block.count(), even.columns(), zero);
  for_each_line(block, lines, [&](Index index, std::span<const float> values, float largest) {
    write_digits(values, largest, format, lines[narrow<std::size_t>(index)], digits.view());
    deal(digits.view(), format, side, &even(index, 0), &odd(index, 0));
  });
  textures.push_back(context.upload(as_bytes(even.view())));
  textures.push_back(context.upload(as_bytes(odd.view())));
}

Index Operand::bytes() const {
  // A driver takes whole pages, however small the texture.
  constexpr Index least = 16 << 10;
  const Index each = std::max(4 * textures[0].rows() * textures[0].columns(), least);
  return each * std::ssize(textures) + std::ssize(lines) * Index{sizeof(Line)};
}

std::shared_ptr<const Operand> ResidentOperands::get(Lines block, Side side) {
  const Key key{block.stamp,   block.values.data(), block.values.stride(),
                block.count(), block.depth(),       block.are_columns,
                side};
  if (const auto found = by_key_.find(key); found != by_key_.end()) {
    by_last_use_.splice(by_last_use_.begin(), by_last_use_, found->second);
    return found->second->second;
  }

  auto operand = std::make_shared<const Operand>(context_, block, format_, side);
  by_last_use_.emplace_front(key, operand);
  by_key_[key] = by_last_use_.begin();
  for (bytes_ += operand->bytes(); bytes_ > budget_; by_last_use_.pop_back()) {
    bytes_ -= by_last_use_.back().second->bytes();
    by_key_.erase(by_last_use_.back().first);
  }
  return operand;
}

void ResidentOperands::forget_unstamped() {
  for (auto entry = by_key_.begin(); entry != by_key_.end() && std::get<0>(entry->first) == 0;
       entry = by_key_.erase(entry)) {
    bytes_ -= entry->second->second->bytes();
    by_last_use_.erase(entry->second);
  }
}

}  // namespace starling::gles
