#include "compute/devices.hpp"
#include "kernels.hpp"

namespace starling {
namespace {

class NaiveDevice final : public Device {
 public:
  std::string name() const override { return "naive"; }
  bool supports(const Operation& /*operation*/) const override { return true; }
  void run(const Operation& operation) override {
    std::visit([](const auto& typed) { typed.check(), naive::run(typed); }, operation);
  }
};

}  // namespace

std::unique_ptr<Device> make_naive_device() {
  return std::make_unique<NaiveDevice>();
}

}  // namespace starling
