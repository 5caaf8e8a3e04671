#pragma once

#include <span>

#include "matmul/plan.hpp"

namespace starling::matmul {

/// What decides whether a product is worth cutting anew.
struct Outlook {
  std::span<const double> speeds;  ///< Of each working rank, in multiply-adds a second.
  Index terms_left = 0;            ///< Of K, on each layer.
  double memory = 0;               ///< The bytes that a rank may use.
  double link_bytes_per_second = 0;
};

/// The same grid with thinner rows and columns where the ranks are slow, if that fits the memory
/// and saves more time than moving the matrices takes.
std::optional<Plan> rebalanced(const Plan& plan, const Outlook& outlook);

}  // namespace starling::matmul
