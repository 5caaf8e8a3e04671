#include "compute/devices.hpp"
#include "filter/naive.hpp"
#include "gravity/naive.hpp"
#include "matrix/naive.hpp"
#include "network/naive.hpp"
#include "stars/naive.hpp"

namespace starling {
namespace {

class NaiveDevice final : public Device {
 public:
  std::string name() const override { return "naive"; }
  bool supports(const Operation& /*operation*/) const override { return true; }
  void run(const Operation& operation) override {
    std::visit([](const auto& typed) { typed.check(), compute(typed); }, operation);
  }

 private:
  static void compute(const HostKernel& operation) { operation.kernel(); }
  static void compute(const auto& operation) { naive::run(operation); }
};

}  // namespace

std::unique_ptr<Device> make_naive_device() {
  return std::make_unique<NaiveDevice>();
}

}  // namespace starling
