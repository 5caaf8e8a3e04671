#include "npu/npu_device.hpp"

#include <fmt/core.h>

#include "gemm/geometry.hpp"
#include "npu/color.hpp"
#include "operations/designs.hpp"
#include "operations/rates.hpp"

namespace starling::npu {
namespace {

template <class Op, class... Ops>
constexpr bool is_one_of = (std::same_as<Op, Ops> || ...);

template <class Op>
constexpr bool in_double = is_one_of<Op, MatrixProduct<double>, Accelerations<double>, Potentials>;

template <class Op>
constexpr bool multiplies =
    is_one_of<Op, MatrixProduct<float>, Dense, DenseBackward, DenseGradient, DenseUpdate>;

template <class Op>
constexpr bool only_multiplies = is_one_of<Op, MatrixProduct<float>, Dense, DenseGradient>;

template <class Op>
constexpr bool is_colour =
    is_one_of<Op, ColorThreshold<std::uint8_t>, ColorThreshold<std::uint16_t>,
              ColorThreshold<float>, ColorDetect>;

/// Comparing floats takes no floating-point unit.
template <class Op>
constexpr bool in_integers =
    is_colour<Op> || is_one_of<Op, MeanThreshold, Sobel<std::uint8_t>, Sobel<std::uint16_t>>;

}  // namespace

class NpuDevice::Designs {
 public:
  explicit Designs(TileArray& array)
      : array_(array),
        matrix_(MatrixUnit::find(array.chip(), Type::fp32, true)),
        vector_(VectorUnit::find(array.chip())),
        products_(array),
        colours_(array) {}

  /// What the array lacks for the operation, or nothing.
  template <class Op>
  std::string_view lack(const Op& operation) const {
    if (in_double<Op>) return double_precision;
    if (std::same_as<Op, HostKernel>) return "design for the other operators";
    if (multiplies<Op> && !matrix_) return "matrix unit for fp32 or bf16";
    if (only_multiplies<Op>) return {};
    if (!vector_) return "cores for element-wise kernels";
    if (!in_integers<Op> && vector_->float_rate == 0) return "floating-point arithmetic";
    if constexpr (std::same_as<Op, MeanThreshold>) {
      if (!fits(array_.chip(), operation)) return "core with room for a block of this size";
    }
    return {};
  }

  template <class Op>
  bool emulates(const Op& /*operation*/) const {
    if (multiplies<Op>) return matrix_->emulated;
    return !in_integers<Op> && !std::same_as<Op, Convolution<std::uint8_t>> && vector_->emulated;
  }

  template <class Op>
  void run(const Op& operation) {
    if constexpr (multiplies<Op>) {
      products_.run(operation);
    } else if constexpr (is_colour<Op>) {
      colours_.run(operation);
    } else if constexpr (!in_double<Op> && !std::same_as<Op, HostKernel>) {
      run_on(array_, operation);
    }
  }

 private:
  TileArray& array_;
  std::optional<MatrixUnit> matrix_;
  std::optional<VectorUnit> vector_;
  Products products_;
  ColorDesigns colours_;
};

NpuDevice::NpuDevice(Chip chip, bool trace)
    : array_(std::move(chip), {.trace = trace}), designs_(std::make_unique<Designs>(array_)) {}

NpuDevice::~NpuDevice() = default;

std::string NpuDevice::name() const {
  return "npu:" + array_.chip().name;
}

bool NpuDevice::supports(const Operation& operation) const {
  const std::string_view lack =
      std::visit([&](const auto& typed) { return designs_->lack(typed); }, operation);
  if (!lack.empty()) declined_.emplace(name_of(operation), lack);
  return lack.empty();
}

void NpuDevice::run(const Operation& operation) {
  std::visit(
      [&](const auto& typed) {
        typed.check();
        if (const std::string_view lack = designs_->lack(typed); !lack.empty()) {
          throw Error(fmt::format("{} has no {} for {}", array_.chip().name, lack, typed.name));
        }
        designs_->run(typed);
        has_emulated_ = has_emulated_ || designs_->emulates(typed);
      },
      operation);
}

}  // namespace starling::npu
