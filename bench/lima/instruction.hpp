// The machine code of the Mali-400's fragment processor, in the layout that Mesa's lima driver
// documents. An instruction is a control word and a field for each unit that it uses.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <vector>

namespace lima {

/// Registers 0 to 11 keep their values. These hold what another unit made in this instruction.
enum Register : std::uint8_t {
  constant0 = 12,
  constant1,
  texel,
  loaded,
  vector_product,
  scalar_product,
  register_count
};

// clang-format off
enum class Function : std::uint8_t {
  move, add, multiply, minimum, maximum, floor, ceil, fract, sum3, sum4, select,
  equal, unequal, greater, at_least, logical_not, logical_and, logical_or, logical_xor,
  reciprocal, sqrt, inverse_sqrt, exp2, log2, sin, cos
};
// clang-format on

enum class Modifier : std::uint8_t { none, saturate, positive, round };

struct Source {
  unsigned index = 0;
  std::array<unsigned, 4> swizzle{0, 1, 2, 3};
  bool absolute = false;
  bool negate = false;
};

struct Destination {
  unsigned index = 0;
  unsigned mask = 0;
};

/// The work of a multiplier, an adder or the unit of special functions. A scalar is four equal
/// lanes.
struct Arithmetic {
  Function function = Function::move;
  Source first;
  Source second;
  Modifier modifier = Modifier::none;
  Destination destination;
};

/// `width` numbers of a memory, from `first` on, and `width` further for each 1 of `offset`.
struct Address {
  int first = 0;
  int width = 4;
  std::optional<Source> offset;
};

struct Interpolation {
  enum class Of : std::uint8_t { varying, a_register, position } of = Of::varying;
  Address address;
  Source source;
  Destination destination;
};

struct Load {
  bool temporary = false;
  Address address;
};

struct Store {
  Source source;
  Address address;
};

struct Branch {
  bool discard = false;
  bool if_greater = false;
  bool if_equal = false;
  bool if_less = false;
  Source first;
  Source second;
  int distance = 0;  ///< In words.
};

/// The units in the order of the pipeline. The two of a pair work at once.
struct Instruction {
  std::optional<Interpolation> interpolation;
  std::optional<unsigned> sampler;
  std::optional<Load> load;
  std::array<std::optional<Arithmetic>, 2> multipliers;
  std::array<std::optional<Arithmetic>, 2> adders;
  std::optional<Arithmetic> special;
  std::optional<Store> store;
  std::optional<Branch> branch;
  std::array<std::array<double, 4>, 2> constants{};
  int words = 0;
  bool stop = false;
};

/// The instructions, each at the index of its first word. Throws on what is not modelled.
std::vector<Instruction> decode(std::span<const std::uint32_t> code);

}  // namespace lima
