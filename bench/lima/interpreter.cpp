// Runs the Mali-400's fragment code one fragment at a time. Each result is worked out exactly and
// then rounded to a 16-bit float with no subnormals. It is a model, and no chip has checked it.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <string>

#include "instruction.hpp"

namespace lima {

struct Texture {
  const std::uint8_t* bytes;
  std::int64_t rows;
  std::int64_t columns;
};

/// The fragments of one draw. interpreter.py declares the same structure.
struct Job {
  const std::uint32_t* code;
  const float* uniforms;
  const Texture* textures;
  const double* inputs;    ///< For each fragment, gl_FragCoord and then the varyings.
  std::uint8_t* colors;    ///< Left as they are where a fragment is discarded.
  std::int64_t* executed;  ///< For each fragment.
  std::int64_t words;
  std::int64_t uniform_count;
  std::int64_t input_count;
  std::int64_t fragments;
  std::int64_t color_register;
  std::int64_t toward_zero;
};

namespace {

using Vector = std::array<double, 4>;

constexpr int half_bits = 11;
/// Of a varying on its way straight to the sampler. The Mali has 24-bit floats there.
constexpr int coordinate_bits = 16;
constexpr std::int64_t most_instructions = 1'000'000;
constexpr int temporary_count = 4096;
constexpr double undefined = NAN;
constexpr Vector all_undefined{undefined, undefined, undefined, undefined};

double with_bits(double value, int kept, bool toward_zero) {
  const int dropped = 53 - kept;
  auto bits = std::bit_cast<std::uint64_t>(value);
  if (!toward_zero) bits += (1ULL << (dropped - 1)) - 1 + (bits >> dropped & 1);
  return std::bit_cast<double>(bits >> dropped << dropped);
}

double to_half(double value, bool toward_zero) {
  const double rounded = with_bits(value, half_bits, toward_zero);
  const double size = std::abs(rounded);
  if (size > 65504) [[unlikely]] {
    return std::copysign(toward_zero && std::isfinite(size) ? 65504 : INFINITY, value);
  }
  return rounded * (size < 0x1p-14 ? 0 : 1);
}

template <class F>
Vector each(F f, const Vector& a, const Vector& b = {}) {
  return {f(a[0], b[0]), f(a[1], b[1]), f(a[2], b[2]), f(a[3], b[3])};
}

Vector spread(double value) {
  return {value, value, value, value};
}

class Processor {
 public:
  explicit Processor(const Job& job)
      : job_(job),
        program_(decode({job.code, static_cast<std::size_t>(job.words)})),
        uniforms_(job.uniforms, job.uniforms + job.uniform_count),
        temporaries_(temporary_count, undefined) {
    // The driver converts uniforms, so the GPU's way of rounding has no say.
    for (double& uniform : uniforms_) uniform = to_half(uniform, false);
    for (int byte = 0; byte < 256; ++byte) levels_[byte] = half(byte / 255.0);
  }

  [[gnu::flatten]] void shade(std::int64_t fragment) {
    inputs_ = {job_.inputs + fragment * job_.input_count,
               static_cast<std::size_t>(job_.input_count)};
    registers_.fill(all_undefined);
    std::int64_t& executed = job_.executed[fragment];
    for (int at = 0;;) {
      if (++executed > most_instructions) throw std::runtime_error("a fragment never ends");
      const Instruction& instruction = program_.at(at);
      execute(instruction);
      const bool jumps = instruction.branch && is_taken(*instruction.branch);
      if (jumps && instruction.branch->discard) return;
      if (!jumps && instruction.stop) break;
      at += jumps ? instruction.branch->distance : instruction.words;
    }
    for (int lane = 0; const double level : registers_[job_.color_register]) {
      job_.colors[4 * fragment + lane++] = level > 0 ? std::lrint(std::min(level, 1.0) * 255) : 0;
    }
  }

 private:
  double half(double value) const { return to_half(value, job_.toward_zero != 0); }
  Vector half(const Vector& value) const {
    return each([&](double x, double) { return half(x); }, value);
  }

  Vector read(const Source& source) const {
    const Vector& whole = registers_[source.index];
    const auto [x, y, z, w] = source.swizzle;
    Vector value{whole[x], whole[y], whole[z], whole[w]};
    if (source.absolute) value = each([](double a, double) { return std::abs(a); }, value);
    if (source.negate) value = each([](double a, double) { return -a; }, value);
    return value;
  }

  void write(const Destination& destination, const Vector& value) {
    for (int lane = 0; lane < 4; ++lane) {
      if ((destination.mask >> lane & 1) != 0) registers_[destination.index][lane] = value[lane];
    }
  }

  int place_of(const Address& address) const {
    const double offset = address.offset ? read(*address.offset)[0] : 0;
    return std::abs(offset) < 4096 ? address.first + static_cast<int>(offset) * address.width : -1;
  }

  /// What lies outside the memory is undefined.
  static Vector fetch(std::span<const double> memory, int first, int width) {
    if (first < 0 || first + width > std::ssize(memory)) return all_undefined;
    return {memory[first], memory[first + 1 % width], memory[first + 2 % width],
            memory[first + 3 % width]};
  }

  void interpolate(const Interpolation& unit) {
    const Vector value =
        unit.of == Interpolation::Of::a_register ? read(unit.source)
        : unit.of == Interpolation::Of::position
            ? fetch(inputs_, 0, 4)
            : fetch(inputs_.subspan(4), place_of(unit.address), unit.address.width);
    coordinates_ = value;
    if (unit.destination.index == loaded) return;
    Vector placed = half(value);
    std::shift_right(placed.begin(), placed.end(), std::countr_zero(unit.destination.mask));
    write(unit.destination, placed);
  }

  Vector sample(const Texture& texture) const {
    if (std::isnan(coordinates_[0] + coordinates_[1])) return all_undefined;
    const auto nearest = [&](double coordinate, std::int64_t size) {
      const double place = with_bits(coordinate, coordinate_bits, job_.toward_zero != 0) * size;
      return static_cast<std::int64_t>(std::clamp<double>(place, 0, size - 1));
    };
    const std::uint8_t* bytes =
        texture.bytes + 4 * (nearest(coordinates_[1], texture.rows) * texture.columns +
                             nearest(coordinates_[0], texture.columns));
    return {levels_[bytes[0]], levels_[bytes[1]], levels_[bytes[2]], levels_[bytes[3]]};
  }

  Vector apply(Function function, const Vector& a, const Vector& b) const {
    constexpr double turn = 2 * std::numbers::pi;
    const auto truth = [&](auto test) {
      return each([&](double x, double y) { return test(x, y) ? 1.0 : 0.0; }, a, b);
    };
    // clang-format off
    switch (function) {
      using enum Function;
      case move: return a;
      case add: return half(each(std::plus{}, a, b));
      case multiply: return half(each(std::multiplies{}, a, b));
      case minimum: return each([](double x, double y) { return std::min(x, y); }, a, b);
      case maximum: return each([](double x, double y) { return std::max(x, y); }, a, b);
      case floor: return each([](double x, double) { return std::floor(x); }, a);
      case ceil: return each([](double x, double) { return std::ceil(x); }, a);
      case fract: return half(each([](double x, double) { return x - std::floor(x); }, a));
      case sum3: return spread(half(half(a[0] + a[1]) + a[2]));
      case sum4: return spread(half(half(a[0] + a[1]) + half(a[2] + a[3])));
      case select: return registers_[scalar_product][0] != 0 ? a : b;
      case equal: return truth(std::equal_to{});
      case unequal: return truth(std::not_equal_to{});
      case greater: return truth(std::greater{});
      case at_least: return truth(std::greater_equal{});
      case logical_not: return truth([](double x, double) { return x == 0; });
      case logical_and: return truth([](double x, double y) { return x != 0 && y != 0; });
      case logical_or: return truth([](double x, double y) { return x != 0 || y != 0; });
      case logical_xor: return truth([](double x, double y) { return (x != 0) != (y != 0); });
      case reciprocal: return spread(half(1 / a[0]));
      case sqrt: return spread(half(std::sqrt(a[0])));
      case inverse_sqrt: return spread(half(1 / std::sqrt(a[0])));
      case exp2: return spread(half(std::exp2(a[0])));
      case log2: return spread(half(std::log2(a[0])));
      case sin: return spread(half(std::sin(a[0] * turn)));
      case cos: return spread(half(std::cos(a[0] * turn)));
    }
    // clang-format on
    return all_undefined;
  }

  Vector result_of(const Arithmetic& unit) const {
    const Vector value = apply(unit.function, read(unit.first), read(unit.second));
    if (unit.modifier == Modifier::none) return value;
    const auto modify = [&](double x, double) {
      if (unit.modifier == Modifier::round) return std::nearbyint(x);
      return std::clamp<double>(x, 0, unit.modifier == Modifier::saturate ? 1 : INFINITY);
    };
    return each(modify, value);
  }

  /// Each unit also leaves its result in the pipeline, where the next pair may take it.
  void run_pair(const std::array<std::optional<Arithmetic>, 2>& units) {
    const auto& [vector, scalar] = units;
    if (vector) registers_[vector_product] = result_of(*vector);
    if (scalar) registers_[scalar_product] = result_of(*scalar);
    if (vector) write(vector->destination, registers_[vector_product]);
    if (scalar) write(scalar->destination, registers_[scalar_product]);
  }

  // Temporaries lie at negative addresses.
  void execute(const Instruction& instruction) {
    registers_[constant0] = instruction.constants[0];
    registers_[constant1] = instruction.constants[1];
    if (instruction.interpolation) interpolate(*instruction.interpolation);
    if (instruction.sampler) registers_[texel] = sample(job_.textures[*instruction.sampler]);
    if (const auto& load = instruction.load) {
      const int place = place_of(load->address);
      registers_[loaded] = load->temporary
                               ? fetch(temporaries_, temporary_count + place, load->address.width)
                               : fetch(uniforms_, place, load->address.width);
    }
    run_pair(instruction.multipliers);
    run_pair(instruction.adders);
    if (instruction.special)
      write(instruction.special->destination, result_of(*instruction.special));
    if (const auto& store = instruction.store) {
      const Vector value = read(store->source);
      for (int lane = 0; lane < store->address.width; ++lane) {
        temporaries_.at(temporary_count + place_of(store->address) + lane) = value[lane];
      }
    }
  }

  bool is_taken(const Branch& branch) const {
    if (branch.if_less && branch.if_equal && branch.if_greater) return true;
    const double a = read(branch.first)[0];
    const double b = read(branch.second)[0];
    return a < b ? branch.if_less : a == b ? branch.if_equal : branch.if_greater;
  }

  const Job& job_;
  std::vector<Instruction> program_;
  std::vector<double> uniforms_;
  std::vector<double> temporaries_;
  std::array<double, 256> levels_{};
  std::span<const double> inputs_;
  std::array<Vector, register_count> registers_{};
  Vector coordinates_{};
};

}  // namespace

/// Returns null, or what went wrong.
extern "C" const char* shade(const Job* job) {
  static std::string complaint;
  try {
    Processor processor(*job);
    for (std::int64_t fragment = 0; fragment < job->fragments; ++fragment)
      processor.shade(fragment);
    return nullptr;
  } catch (const std::exception& error) {
    complaint = error.what();
    return complaint.c_str();
  }
}

}  // namespace lima
