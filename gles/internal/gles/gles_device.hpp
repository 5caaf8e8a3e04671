#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "compute/devices.hpp"

namespace starling::gles {

/// The two ways in which shaders compute: with 16-bit floats, as on the Mali, or with 32-bit ones.
/// Results meet the same bounds on both.
enum class Precision : std::uint8_t { medium, high };

/// The longest side of a texture. A 16-bit coordinate can name the centre of each of this many.
constexpr Index largest_side = 1024;

struct Settings {
  /// Whether matrix products and dense layers give up all but three digits or so, for speed.
  bool half = false;
  /// Left out, it is $STARLING_GLES_PRECISION (`medium` or `high`), or else the best there is.
  std::optional<Precision> precision;
  /// For tests, a limit below `largest_side`: a power of two, at least 64.
  Index side = largest_side;
  /// The Mali instructions in one job: 67 ms on one processor at 300 MHz. The kernel allows 500.
  Index job_instructions = 20'000'000;
  /// The memory for operands of products that are kept on the GPU.
  Index resident_bytes = Index{64} << 20;
  /// Told, once, that work in double precision is left to the CPU.
  std::function<void(const std::string&)> warn = [](const std::string& /*message*/) {};
};

/// What draws.
struct Renderer {
  std::string name;
  bool software = false;  ///< Whether it is a program on the CPU, such as llvmpipe.
  /// The bits of significand that the widest fragment float showed: 11 on a Mali-400, at most 24.
  int fragment_bits = 0;
  Precision precision = Precision::medium;
};

/// What has been asked of the driver so far.
struct Counts {
  Index uploads = 0;
  Index draws = 0;
  Index jobs = 0;
  Index failures = 0;  ///< Draws that were not finished, and uses of a lost context.
};

/// The sums that make up the elements of matrix products, one for each 512 terms.
struct ProductSums {
  Index all = 0;
  /// Those that the CPU computed again, because their terms were not finite or lay too far apart in
  /// size for the GPU.
  Index on_cpu = 0;
};

class GlesDevice : public FallibleDevice {
 public:
  bool chains_along_k() const final { return false; }
  bool offloads_products() const final { return true; }

  virtual const Renderer& renderer() const = 0;
  virtual const Counts& counts() const = 0;
  virtual const ProductSums& product_sums() const = 0;
};

/// Throws Error, with the cause and the remedy, on a node without OpenGL ES.
std::unique_ptr<GlesDevice> make_device(const Settings& settings = {});

}  // namespace starling::gles
