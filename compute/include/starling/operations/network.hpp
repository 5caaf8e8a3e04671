#pragma once

#include <tuple>

namespace starling {

using NetworkOperations = std::tuple<>;

}  // namespace starling
