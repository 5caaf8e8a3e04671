#pragma once

#include <tuple>

namespace starling {

using MatrixOperations = std::tuple<>;

}  // namespace starling
