#pragma once

#include "npu/tile_array.hpp"
#include "operations/rates.hpp"

namespace starling::npu {

/// Jobs of one size, dealt out to the element-wise cores. A job turns one input block into one
/// output block, in steps that each see one of the common blocks, which are broadcast to all cores.
/// On a stream network, up to four cores share a stream each way by packet switching.
struct Farm {
  struct Step {
    Index job = 0;
    Index step = 0;
    std::span<const std::byte> input;
    std::span<const std::byte> common;
    std::span<std::byte> output;
  };

  std::string name;
  /// Farms share a mapping if their names, sizes and variants are equal. So this must tell apart
  /// whatever `body` and `cycles` have captured.
  std::string variant;
  Index jobs = 0;
  Index input_bytes = 0;
  Index output_bytes = 0;
  Index common_bytes = 0;  ///< Of one block; 0 if there are none.
  Index steps = 1;
  std::function<void(const Step&)> body;
  std::function<double(Index job, Index step)> cycles;
};

/// A block's size, as every device's movers can take it and aligned for any type.
Index block_bytes(const Chip& chip, Index bytes);

/// Runs a farm as one launch. `pack` fills a job's input block, which starts as zeros, and `unpack`
/// is given its output block.
void run_farm(TileArray& array, const Farm& farm, std::span<const std::byte> common,
              const std::function<void(Index job, std::span<std::byte>)>& pack,
              const std::function<void(Index job, std::span<const std::byte>)>& unpack);

}  // namespace starling::npu
