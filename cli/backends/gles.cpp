#include <fmt/core.h>

#include "backends/backend.hpp"
#include "gles/gles_device.hpp"

namespace starling {

Backend start_gles(const BackendRequest& request) {
  if (!request.variant.empty() && request.variant != "half") {
    throw InputError(fmt::format("--backend: 'gles:{}' is not gles or gles:half", request.variant));
  }
  return {gles::make_device({.half = request.variant == "half"})};
}

}  // namespace starling
