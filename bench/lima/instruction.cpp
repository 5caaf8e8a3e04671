#include "instruction.hpp"

#include <cmath>
#include <map>
#include <string>
#include <utility>

namespace lima {
namespace {

using enum Function;
using Opcodes = std::map<unsigned, Function>;

// clang-format off
const Opcodes multiplier_opcodes{
    {0, multiply}, {8, logical_not}, {9, logical_and}, {10, logical_or}, {11, logical_xor},
    {12, unequal}, {13, greater}, {14, at_least}, {15, equal}, {16, minimum}, {17, maximum},
    {31, move}};
const Opcodes adder_opcodes{
    {0, add}, {4, fract}, {8, unequal}, {9, greater}, {10, at_least}, {11, equal}, {12, floor},
    {13, ceil}, {14, minimum}, {15, maximum}, {16, sum3}, {17, sum4}, {23, select}, {31, move}};
const Opcodes special_opcodes{
    {0, reciprocal}, {1, move}, {2, sqrt}, {3, inverse_sqrt}, {4, exp2}, {5, log2}, {6, sin},
    {7, cos}};
// clang-format on

void require(bool modelled, const std::string& what) {
  if (!modelled) throw std::runtime_error("the interpreter does not model " + what);
}

/// Reads fields from the lowest bit upwards.
class Bits {
 public:
  explicit Bits(std::span<const std::uint32_t> words) : words_(words) {}

  unsigned take(int count) {
    unsigned value = 0;
    for (int bit = 0; bit < count; ++bit, ++at_) value |= (words_[at_ / 32] >> at_ % 32 & 1) << bit;
    return value;
  }
  int take_signed(int count) {
    return static_cast<int>(take(count) << (32 - count)) >> (32 - count);
  }
  bool flag() { return take(1) != 0; }
  void skip(int count) { at_ += count; }
  std::size_t words() const { return (at_ + 31) / 32; }

 private:
  std::span<const std::uint32_t> words_;
  std::size_t at_ = 0;
};

Function function_of(unsigned opcode, const Opcodes& opcodes) {
  require(opcodes.contains(opcode), "opcode " + std::to_string(opcode));
  return opcodes.at(opcode);
}

Source scalar(Bits& bits) {
  const unsigned lane = bits.take(2);
  return {bits.take(4), {lane, lane, lane, lane}};
}

std::array<unsigned, 4> swizzle(Bits& bits) {
  return {bits.take(2), bits.take(2), bits.take(2), bits.take(2)};
}

Source operand(Bits& bits, bool vector) {
  Source source = vector ? Source{bits.take(4), swizzle(bits)} : scalar(bits);
  source.absolute = bits.flag();
  source.negate = bits.flag();
  return source;
}

Destination scalar_destination(Bits& bits) {
  const unsigned lane = bits.take(2);
  return {bits.take(4), 1U << lane};
}

Arithmetic arithmetic(Bits& bits, bool vector, const Opcodes& opcodes) {
  Arithmetic unit{.first = operand(bits, vector), .second = operand(bits, vector)};
  unit.destination = vector ? Destination{bits.take(4), bits.take(4)} : scalar_destination(bits);
  if (!vector && !bits.flag()) unit.destination.mask = 0;
  unit.modifier = static_cast<Modifier>(bits.take(2));
  unit.function = function_of(bits.take(5), opcodes);
  return unit;
}

Arithmetic adder(Bits& bits, bool vector) {
  Arithmetic unit = arithmetic(bits, vector, adder_opcodes);
  if (bits.flag()) unit.first.index = vector ? vector_product : scalar_product;
  return unit;
}

Arithmetic special(Bits& bits) {
  require(bits.take(2) == 0, "special functions of two operands");
  Arithmetic unit{.function = function_of(bits.take(4), special_opcodes)};
  bits.skip(8);
  const bool absolute = bits.flag();
  const bool negate = bits.flag();
  unit.first = scalar(bits);
  unit.first.absolute = absolute;
  unit.first.negate = negate;
  unit.modifier = static_cast<Modifier>(bits.take(2));
  unit.destination = scalar_destination(bits);
  return unit;
}

int width(Bits& bits) {
  return std::min(1 << bits.take(2), 4);
}

Interpolation interpolation(Bits& bits) {
  Interpolation unit;
  const unsigned kind = bits.take(4);
  if (kind == 0) {
    bits.skip(1);
    unit.address.width = width(bits);
    bits.skip(3);
    const unsigned offset = bits.take(4);
    bits.skip(2);
    const unsigned lane = bits.take(2);
    if (offset != loaded) unit.address.offset = {offset, {lane, lane, lane, lane}};
    unit.address.first = static_cast<int>(bits.take(6)) * unit.address.width;
  } else if (kind == 4) {
    unit.of = Interpolation::Of::a_register;
    bits.skip(6);
    unit.source.index = bits.take(4);
    unit.source.negate = bits.flag();
    unit.source.absolute = bits.flag();
    unit.source.swizzle = swizzle(bits);
  } else {
    require(kind == 11, "projections, cube maps, gl_PointCoord or gl_FrontFacing");
    unit.of = Interpolation::Of::position;
    bits.skip(20);
  }
  unit.destination = {bits.take(4), bits.take(4)};
  bits.skip(2);
  return unit;
}

unsigned sampler(Bits& bits) {
  bits.skip(12);
  require(bits.take(18) == 0, "mipmaps, cube maps or a sampler chosen at run time");
  const unsigned index = bits.take(12);
  bits.skip(20);
  return index;
}

Address address(Bits& bits) {
  Address place{.width = width(bits)};
  bits.skip(6);
  const Source offset = scalar(bits);
  if (bits.flag()) place.offset = offset;
  place.first = bits.take_signed(16) * place.width;
  return place;
}

Load load(Bits& bits) {
  const bool temporary = bits.take(2) != 0;
  bits.skip(8);
  return {temporary, address(bits)};
}

Store store(Bits& bits) {
  require(bits.take(4) == 3, "reading the target");
  const unsigned lane = bits.take(2);
  return {{bits.take(4), {lane, (lane + 1) % 4, (lane + 2) % 4, (lane + 3) % 4}}, address(bits)};
}

Branch branch(Bits& bits) {
  Branch unit{.discard = bits.take(4) != 0};
  unit.second = scalar(bits);
  unit.first = scalar(bits);
  unit.if_greater = bits.flag();
  unit.if_equal = bits.flag();
  unit.if_less = bits.flag();
  bits.skip(22);
  unit.distance = bits.take_signed(27);
  bits.skip(5);
  return unit;
}

double half(Bits& bits) {
  const unsigned fraction = bits.take(10);
  const int exponent = static_cast<int>(bits.take(5));
  const double size = exponent == 0    ? 0
                      : exponent == 31 ? (fraction == 0 ? INFINITY : NAN)
                                       : std::ldexp(1024 + fraction, exponent - 25);
  return bits.flag() ? -size : size;
}

Instruction instruction(Bits bits) {
  Instruction made{.words = static_cast<int>(bits.take(5)), .stop = bits.flag()};
  bits.skip(1);
  const unsigned fields = bits.take(12);
  bits.skip(13);
  const auto has = [&](int field) { return (fields >> field & 1) != 0; };
  if (has(0)) made.interpolation = interpolation(bits);
  if (has(1)) made.sampler = sampler(bits);
  if (has(2)) made.load = load(bits);
  if (has(3)) made.multipliers[0] = arithmetic(bits, true, multiplier_opcodes);
  if (has(4)) made.multipliers[1] = arithmetic(bits, false, multiplier_opcodes);
  if (has(5)) made.adders[0] = adder(bits, true);
  if (has(6)) made.adders[1] = adder(bits, false);
  if (has(7)) made.special = special(bits);
  if (has(8)) made.store = store(bits);
  if (has(9)) made.branch = branch(bits);
  if (has(10)) made.constants[0] = {half(bits), half(bits), half(bits), half(bits)};
  if (has(11)) made.constants[1] = {half(bits), half(bits), half(bits), half(bits)};
  require(std::cmp_equal(bits.words(), made.words), "an instruction of this length");
  return made;
}

}  // namespace

std::vector<Instruction> decode(std::span<const std::uint32_t> code) {
  std::vector<Instruction> program(code.size());
  for (std::size_t at = 0; at < code.size(); at += program[at].words) {
    program[at] = instruction(Bits(code.subspan(at)));
  }
  return program;
}

}  // namespace lima
