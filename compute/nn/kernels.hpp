#pragma once

// The tuned kernels behind the operators, and the work that each is given.

#include "nn/operators/operators.hpp"
#include "nn/rounding.hpp"
#include "nn/tile.hpp"
#include "nn/window.hpp"

namespace starling::nn {

/// What follows a convolution's sums, in this order. The tensors lie as its output does.
struct Finish {
  const float* scales = nullptr;  ///< For each channel. With them, the sums are int32.
  const float* biases = nullptr;
  const float* residual = nullptr;
  Clamp clamp;
  const float* mask = nullptr;  ///< The result is 0 where this is not positive.
};

/// A convolution of tensors with their channels last. An element of the input is 32 bits, which
/// `operands` may share out among several channels.
struct Convolving {
  Window window;
  Index samples = 0;
  Index inputs = 0;  ///< Channels, of all groups together.
  Index outputs = 0;
  Index groups = 1;
  const float* x = nullptr;
  float* y = nullptr;  ///< For a gradient, the errors.
  Finish finish;

  // For integers.
  Operands operands = Operands::floats;
  int zero = 0;                          ///< The input's level that stands for 0.
  float blank = 0;                       ///< An element of padding.
  const std::int32_t* starts = nullptr;  ///< Of each channel's sums.
  std::byte* levels = nullptr;           ///< With it, `rounding` takes the place of `finish`.
  Rounding rounding;

  /// The terms of one sum.
  Index depth() const { return window.count(&Window::Axis::kernel) * (inputs / groups); }
  bool is_depthwise() const { return groups > 1 && groups == inputs && groups == outputs; }
};

// The weights have a row for each tap and each input of a group, and a column for each output.

Tensor pack_weights(View<const float> weights, Index groups, Operands operands = Operands::floats);
void convolve(const Convolving& work, const Tensor& packed);
void convolve_depthwise(const Convolving& work, const float* weights);
/// The input is `x`, with a byte for each channel.
void convolve_depthwise(const Convolving& work, const std::int8_t* x, const std::int16_t* weights);
void convolve_on(Device& device, const Convolving& work, View<const float> weights,
                 std::uint64_t stamp);

/// Sets `gradient` to the weights' gradient over all the samples. The first two use one thread.
void sum_weight_gradient(const Convolving& work, View<float> gradient);
void sum_depthwise_gradient(const Convolving& work, View<float> gradient);
void sum_weight_gradient_on(Device& device, const Convolving& work, View<float> gradient);

/// Finishes some channels of the output from the pixel `first` on.
void finish_sums(const Convolving& work, Index first, Index pixels, Range channels);

/// A pool of tensors with their channels last.
struct Pooling {
  Window window;
  Index samples = 0;
  Index channels = 0;
  /// For a mean, what each place of the output is divided by. Empty for a maximum.
  std::vector<float> divisors;
  const float* x = nullptr;
  float* y = nullptr;
};

void pool(const Pooling& work);
/// With `rectified`, no error passes where the maximum is not positive.
void pool_back(const Pooling& work, const float* errors, float* input_errors, bool rectified);

// On rows of channels.

/// `out = clamp(factors[0] × x + factors[1])`, plus `factors[2] × more` if there is more.
void scale_channels(View<const float> x, const float* more, View<const float> factors, Clamp clamp,
                    float* out);
/// Adds each column of `x` to `sums`, and that of `x × factors` to `products` if there are factors.
void sum_channels(View<const float> x, const float* factors, float* sums, float* products);

/// The weighted sum of two runs of signed levels, less their zeros, rounded as by `Rounding`.
struct LevelSum {
  struct Term {
    const std::int8_t* levels = nullptr;
    int zero = 0;
    std::int16_t weight = 0;
  };

  std::array<Term, 2> terms;
  std::int32_t factor = 0;
  int zero = 0;
  bool is_signed = true;
};

void add_levels(const LevelSum& work, std::span<std::byte> out);

/// `round(x / scale) + zero` as bytes, and back.
void quantize_bytes(std::span<const float> x, float scale, int zero, bool is_signed,
                    std::byte* out);
void dequantize_bytes(const std::byte* x, float scale, int zero, bool is_signed,
                      std::span<float> out);

}  // namespace starling::nn
