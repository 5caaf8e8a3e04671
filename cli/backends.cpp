#include "backends.hpp"

#include <fmt/core.h>

#include <array>

#include "compute/devices.hpp"

namespace starling {
namespace {

struct Backend {
  std::string_view name;
  std::unique_ptr<Device> (*start)();
};

// With one kind of device, the fastest is known without measuring.
constexpr std::array backends{Backend{"cpu", make_cpu_device}, Backend{"auto", make_cpu_device}};

}  // namespace

std::string backend_names() {
  std::string names;
  for (const Backend& backend : backends)
    names.append(names.empty() ? "" : ", ").append(backend.name);
  return names;
}

std::unique_ptr<Device> start_backend(const std::string& name) {
  const auto* backend = std::ranges::find(backends, name, &Backend::name);
  if (backend == backends.end()) {
    throw InputError(fmt::format("--backend: '{}' is not one of {}", name, backend_names()));
  }
  return backend->start();
}

}  // namespace starling
