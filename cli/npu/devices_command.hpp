#pragma once

#include <memory>

#include <starling/app.hpp>

namespace starling {

std::unique_ptr<App> make_devices_command();

}  // namespace starling
