#pragma once

#include <tuple>

namespace starling {

using GravityOperations = std::tuple<>;

}  // namespace starling
