#include "context.hpp"
#include "image/operations.hpp"

namespace starling::gles {
namespace {

class ContextDevice final : public GlesDevice {
 public:
  explicit ContextDevice(const Settings& settings) : context_(settings) {}

  std::string name() const override { return "gles"; }
  const Renderer& renderer() const override { return context_.renderer(); }
  const Counts& counts() const override { return context_.counts(); }
  bool supports(const Operation& operation) const override {
    return image::supports(context_, operation);
  }
  void run(const Operation& operation) override {
    std::visit([](const auto& typed) { typed.check(); }, operation);
    image::run(context_, operation);
  }

 private:
  Context context_;
};

}  // namespace

std::unique_ptr<GlesDevice> make_device(const Settings& settings) {
  return std::make_unique<ContextDevice>(settings);
}

}  // namespace starling::gles
