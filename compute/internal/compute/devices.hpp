#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>

#include <starling/device.hpp>

namespace starling {

class Policy;
class Rescue;

/// Work that a device took on and did not finish. Its outputs may then hold anything.
class Unfinished : public Error {
 public:
  using Error::Error;
};

/// A device whose `run` may throw Unfinished. A Dispatcher then does that work on the CPU.
class FallibleDevice : public Device {};

/// Highway kernels on the rank's OpenMP threads. It supports every operation.
std::unique_ptr<Device> make_cpu_device();

/// The naive twins: plain loops, which the conformance suite holds every other device to. They are
/// in the library `starling_twins`.
std::unique_ptr<Device> make_naive_device();

/// The instruction set that the CPU's kernels run on, such as "AVX2" or "NEON".
std::string simd_target();

/// The device that an app sees. It runs an operation on the chosen device if that supports and
/// finishes it, and otherwise on the CPU, and remembers which it was.
class Dispatcher final : public Device {
 public:
  explicit Dispatcher(std::unique_ptr<Device> chosen);
  /// With a policy, that decides between the CPU and the chosen device.
  Dispatcher(std::unique_ptr<Device> chosen, std::unique_ptr<Policy> policy);
  ~Dispatcher() override;

  std::string name() const override;
  bool supports(const Operation& /*operation*/) const override { return true; }
  void run(const Operation& operation) override;
  bool concurrent() const override { return policy_ || chosen_->concurrent(); }
  bool chains_along_k() const override { return chosen_->chains_along_k(); }
  bool offloads_products() const override;
  double modelled_us() const override { return chosen_->modelled_us(); }

  /// The names of an operation and of a device that has computed it, for every such pair.
  std::set<std::pair<std::string, std::string>> ran_on() const;

 private:
  std::unique_ptr<Device> cpu_ = make_cpu_device();
  std::unique_ptr<Device> chosen_;
  std::unique_ptr<Policy> policy_;
  Rescue* rescue_ = nullptr;  // `chosen_`, if that wraps a fallible device
  std::set<std::pair<std::string_view, const Device*>> runs_;
  std::mutex runs_mutex_;
};

}  // namespace starling
