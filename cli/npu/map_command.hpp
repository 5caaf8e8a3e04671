#pragma once

#include <memory>

#include <starling/app.hpp>

namespace starling {

std::unique_ptr<App> make_map_command();

}  // namespace starling
