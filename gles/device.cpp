#include <atomic>

#include "gravity.hpp"
#include "image/operations.hpp"
#include "network.hpp"

namespace starling::gles {
namespace {

template <class... Kinds>
bool is_one_of(const Operation& operation) {
  return (std::holds_alternative<Kinds>(operation) || ...);
}

class ContextDevice final : public GlesDevice {
 public:
  explicit ContextDevice(const Settings& settings)
      : settings_(settings), context_(settings), multiplier_(context_, settings) {}

  std::string name() const override { return settings_.half ? "gles:half" : "gles"; }
  const Renderer& renderer() const override { return context_.renderer(); }
  const Counts& counts() const override { return context_.counts(); }
  const ProductSums& product_sums() const override { return multiplier_.counts(); }

  bool supports(const Operation& operation) const override {
    if (is_one_of<MatrixProduct<double>, Accelerations<double>>(operation) &&
        !declined_double_.exchange(true)) {
      settings_.warn(std::string(name_of(operation)) +
                     " runs on the CPU, because the GPU has no double precision; give --precision "
                     "single to run it on the GPU");
    }
    return is_one_of<MatrixProduct<float>, Dense, DenseBackward, DenseGradient, DenseUpdate,
                     Accelerations<float>>(operation) ||
           image::supports(context_, operation);
  }

  void run(const Operation& operation) override {
    std::visit([](const auto& typed) { typed.check(); }, operation);
    if (!supports(operation)) {
      throw Error("the GPU cannot compute this " + std::string(name_of(operation)));
    }
    std::visit([&](const auto& typed) { compute(typed); }, operation);
  }

 private:
  void compute(const MatrixProduct<float>& product) { multiplier_.multiply(product); }
  void compute(const Accelerations<float>& accelerations) { gravity_.run(accelerations); }
  void compute(const auto& operation) {
    if constexpr (requires { gles::run(multiplier_, operation); }) {
      gles::run(multiplier_, operation);
    } else {
      image::run(context_, operation);
    }
  }

  Settings settings_;
  Context context_;
  Multiplier multiplier_;
  Gravity gravity_{context_};
  mutable std::atomic<bool> declined_double_ = false;
};

}  // namespace

std::unique_ptr<GlesDevice> make_device(const Settings& settings) {
  return std::make_unique<ContextDevice>(settings);
}

}  // namespace starling::gles
