#pragma once

// What Conv shares with its form for integers.

#include "nn/kernels.hpp"

namespace starling::nn {

/// The inputs after the third are Starling's own.
enum ConvInput : std::uint8_t { conv_x, conv_weights, conv_biases, conv_residual, conv_mask };

/// `shapes` for an input and weights of any type, and an output of this one.
void describe_conv(Call& call, Type output);
Convolving convolving_of(const Call& call);
/// Whether a Conv, Gemm or MatMul is no more than these weights, outputs first, and their biases.
bool is_plain_product(const Graph& graph, const Node& node, const Shape& weights);
bool conv_absorb(Graph& graph, Node& node, const Node& next);

}  // namespace starling::nn
