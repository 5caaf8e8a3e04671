#pragma once

#include <string>

#include "backends/backend.hpp"

namespace starling {

/// The forms that `--backend` takes, for help and messages.
std::string backend_names();
/// The names without their variants.
std::vector<std::string> plain_backend_names();

/// Starts what `--backend` names. The request's variant is taken from `name`.
Backend start_backend(const std::string& name, BackendRequest request);

}  // namespace starling
