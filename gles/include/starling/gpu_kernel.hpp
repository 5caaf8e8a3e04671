#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <source_location>
#include <span>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include <starling/view.hpp>

namespace starling {

/// The body of a function in GLSL ES 1.00, and where it stands in your source.
struct GpuCode {
  GpuCode(const char* body, std::source_location place = std::source_location::current())
      : text(body), file(place.file_name()), line(place.line()) {}

  std::string text;
  std::string file;
  Index line;  ///< Where the call that takes the body ends.
};

struct GpuOptions {
  /// Whether the body computes on the type `float32`, with `add`, `sub`, `mul`, `neg` and `less`.
  /// These follow IEEE 754 to the bit on every GPU. All elements must be floats.
  bool exact = false;
  /// At least the instructions that one element takes. Raise it for a body with long loops, so that
  /// the work is cut into pieces that the GPU's watchdog allows.
  Index instructions = 2000;
};

/// An array, or one value that stands for every element.
template <class T>
class GpuArgument {
 public:
  GpuArgument(T value) : value_(value) {}
  template <std::convertible_to<std::span<const T>> Array>
  GpuArgument(const Array& array) : array_(array), is_array_(true) {}

  bool is_array() const { return is_array_; }
  std::span<const T> values() const { return is_array_ ? array_ : std::span(&value_, 1); }

 private:
  T value_{};
  std::span<const T> array_;
  bool is_array_ = false;
};

namespace detail {

template <class... T>
struct GpuElements {
  using Input = std::variant<std::span<const T>...>;
  using Output = std::variant<std::span<T>...>;
};
using GpuTypes = GpuElements<float, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t>;

struct GpuInput {
  GpuTypes::Input values;
  bool is_array = false;
};

class GpuProgram {
 public:
  virtual ~GpuProgram() = default;
  virtual void run(std::span<const GpuInput> inputs, GpuTypes::Output output) = 0;
  virtual std::string renderer() const = 0;
};

/// `is_float` tells the result's type, and then each parameter's.
std::unique_ptr<GpuProgram> compile_for_gpu(const std::vector<bool>& is_float,
                                            const std::string& parameters, const GpuCode& body,
                                            const GpuOptions& options);
/// The length that the arrays share, or 1 if there are none.
Index length_of(std::span<const GpuInput> inputs);

}  // namespace detail

template <class Signature>
class GpuKernel;

/// A function that this node's GPU applies to each element of some arrays:
///
///     GpuKernel<float(float, float, float)> axpy("a, x, y", "return a * x + y;");
///     std::vector<float> z = axpy(2, x, y);
///
/// A `float` has 32 bits in the body, even on a GPU with 16-bit fragments. `uint8_t`, `int16_t`,
/// `uint16_t` and `int32_t` are `int` there, which is exact up to ±2^24; a result is clipped to its
/// type. Use a kernel only on the thread that made it. Failures are thrown as Error.
template <class Result, class... Parameters>
class GpuKernel<Result(Parameters...)> {
 public:
  /// `parameters` are names, separated by commas. A mistake in the body is reported with its line.
  GpuKernel(const std::string& parameters, const GpuCode& body, const GpuOptions& options = {})
      : program_(detail::compile_for_gpu(
            {std::is_same_v<Result, float>, std::is_same_v<Parameters, float>...}, parameters, body,
            options)) {}

  /// The name of this node's GPU. It ends in ", software" if the CPU draws in its place.
  std::string renderer() const { return program_->renderer(); }

  /// The arrays have one length, which may be any.
  std::vector<Result> operator()(const GpuArgument<Parameters>&... arguments) const {
    const auto inputs = inputs_of(arguments...);
    std::vector<Result> results(narrow<std::size_t>(detail::length_of(inputs)));
    program_->run(inputs, std::span(results));
    return results;
  }

  /// The same on the GPUs of all ranks of a World, each of which must call it. Rank 0's arguments
  /// are shared out evenly, and the others' are ignored. Returns rank 0 all results, and the others
  /// none.
  template <class World>
  std::vector<Result> across(const World& world,
                             const GpuArgument<Parameters>&... arguments) const {
    const Index length = world.is_root() ? detail::length_of(inputs_of(arguments...)) : 0;
    const auto share_of = [&]<class T>(const GpuArgument<T>& argument) {
      if (!world.is_root()) return world.template receive<T>(0);
      const auto share = [&](int rank) {
        const Index first = length * rank / world.size();
        const Index count = length * (rank + 1) / world.size() - first;
        if (!argument.is_array())
          return std::vector(narrow<std::size_t>(count), argument.values()[0]);
        const T* values = argument.values().data() + first;
        return std::vector(values, values + count);
      };
      for (int rank = 1; rank < world.size(); ++rank) world.send(share(rank), rank);
      return share(0);
    };
    // Braces fix the order of the messages.
    const std::tuple<std::vector<Parameters>...> shares{share_of(arguments)...};
    return world.gather(std::apply(*this, shares));
  }

 private:
  static std::array<detail::GpuInput, sizeof...(Parameters)> inputs_of(
      const GpuArgument<Parameters>&... arguments) {
    return {detail::GpuInput{arguments.values(), arguments.is_array()}...};
  }

  std::unique_ptr<detail::GpuProgram> program_;
};

}  // namespace starling
