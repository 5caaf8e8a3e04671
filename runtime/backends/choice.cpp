#include <fmt/core.h>

#include <algorithm>
#include <array>

#include <starling/text.hpp>

#include "backends/backend.hpp"
#include "compute/devices.hpp"
#include "runtime/common_options.hpp"

namespace starling {
namespace {

Backend start_cpu(const BackendRequest& /*request*/) {
  return {make_cpu_device()};
}

Backend start_cpu_and_gles(const BackendRequest& request) {
  Backend backend = start_gles(request);
  backend.policy = share_by_speed();
  return backend;
}

struct Choice {
  std::string_view name;
  std::string_view variants;
  Backend (*start)(const BackendRequest&);
};

constexpr std::array choices{Choice{"cpu", "", start_cpu}, Choice{"gles", "[:half]", start_gles},
                             Choice{"cpu+gles", "", start_cpu_and_gles},
                             Choice{"npu", "[:DEVICE]", start_npu},
                             Choice{"auto", "", start_fastest}};

}  // namespace

std::string backend_names() {
  std::string names;
  for (const Choice& choice : choices) {
    names += fmt::format("{}{}{}", names.empty() ? "" : ", ", choice.name, choice.variants);
  }
  return names;
}

std::vector<std::string> plain_backend_names() {
  std::vector<std::string> names(choices.size());
  std::ranges::transform(choices, names.begin(), &Choice::name);
  return names;
}

Backend start_backend(const std::string& name, BackendRequest request) {
  const std::size_t colon = name.find(':');
  if (colon != name.npos) request.variant = name.substr(colon + 1);
  const auto* choice = std::ranges::find(choices, lower_case(name.substr(0, colon)), &Choice::name);
  if (choice == choices.end() ||
      (colon != name.npos && (choice->variants.empty() || request.variant.empty()))) {
    throw InputError(fmt::format("--backend: '{}' is not one of {}", name, backend_names()));
  }
  if (!request.layout.empty() && choice->start != start_npu) {
    throw InputError("--layout draws a tile array, so it needs --backend npu");
  }
  return choice->start(request);
}

}  // namespace starling
