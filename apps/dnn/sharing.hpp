#pragma once

#include <starling/world.hpp>

#include "io/model_file.hpp"

namespace starling::dnn {

/// Gives every rank the root's samples and labels, with as much of the schema as training needs.
void share_dataset(const World& world, Dataset& data);

/// Gives each rank its share of the root's samples, and returns the size of that share. The root
/// keeps all of them, and its share is the first.
Index scatter_samples(const World& world, Samples& samples);

/// Gives every rank the root's network.
void share_network(const World& world, Network& network);

/// A rectangle of a matrix.
struct Block {
  Range rows;
  Range columns;
};

/// Each rank holds one block of `matrix` and wants another; this sends every rank the parts of its
/// wanted block that the others hold.
void trade_blocks(const World& world, View<float> matrix,
                  const std::function<Block(int rank)>& held,
                  const std::function<Block(int rank)>& wanted);

/// Calls `swap(to, from)` for each of the pairings in which every rank meets every other.
template <class Swap>
void in_rounds(const World& world, Swap swap) {
  for (int shift = 1; shift < world.size(); ++shift) {
    swap((world.rank() + shift) % world.size(),
         (world.rank() - shift + world.size()) % world.size());
  }
}

}  // namespace starling::dnn
