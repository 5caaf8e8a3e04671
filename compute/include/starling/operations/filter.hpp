#pragma once

#include <tuple>

namespace starling {

using FilterOperations = std::tuple<>;

}  // namespace starling
