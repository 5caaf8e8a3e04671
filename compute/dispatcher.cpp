#include "compute/devices.hpp"

namespace starling {

std::string_view name_of(const Operation& operation) {
  return std::visit([](const auto& typed) { return typed.name; }, operation);
}

Dispatcher::Dispatcher(std::unique_ptr<Device> chosen) : chosen_(std::move(chosen)) {}

void Dispatcher::run(const Operation& operation) {
  Device& device = chosen_->supports(operation) ? *chosen_ : *cpu_;
  device.run(operation);
  const std::scoped_lock lock(runs_mutex_);
  runs_.insert({name_of(operation), &device});
}

std::set<std::pair<std::string, std::string>> Dispatcher::ran_on() const {
  std::set<std::pair<std::string, std::string>> names;
  for (const auto& [operation, device] : runs_) names.emplace(operation, device->name());
  return names;
}

}  // namespace starling
