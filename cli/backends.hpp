#pragma once

#include <memory>
#include <string>

#include <starling/device.hpp>

namespace starling {

/// The names that `--backend` takes, for help and messages.
std::string backend_names();

/// Starts the device that `--backend` names.
std::unique_ptr<Device> start_backend(const std::string& name);

}  // namespace starling
