#include <atomic>

#include "gravity.hpp"
#include "image/filters.hpp"
#include "network.hpp"

namespace starling::gles {
namespace {

template <class... Kinds>
bool is_one_of(const Operation& operation) {
  return (std::holds_alternative<Kinds>(operation) || ...);
}

template <class Typed>
concept OnImages = requires(Context& context, const Typed& operation) {
  image::filter(context, operation);
};

/// The longest side of the window of pixels that one result depends on.
Index window_of(const MeanThreshold& operation) {
  return operation.block;
}

Index window_of(const MatchedFilter& operation) {
  return 2 * std::ssize(operation.taps) - 1;
}

template <class Sample>
Index window_of(const Convolution<Sample>& operation) {
  return std::max(operation.kernel.rows(), operation.kernel.columns());
}

Index window_of(const auto& /*operation*/) {
  return 3;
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
    const auto fits_a_texture = [&]<class Typed>(const Typed& typed) {
      return OnImages<Typed> && window_of(typed) <= context_.side();
    };
    return is_one_of<MatrixProduct<float>, Dense, DenseBackward, DenseGradient, DenseUpdate,
                     Accelerations<float>>(operation) ||
           std::visit(fits_a_texture, operation);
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
  template <class Typed>
  void compute(const Typed& operation) {
    if constexpr (requires { gles::run(multiplier_, operation); }) {
      gles::run(multiplier_, operation);
    } else if constexpr (OnImages<Typed>) {
      image::filter(context_, operation);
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
