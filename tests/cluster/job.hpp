#pragma once

#include <starling/world.hpp>

#include "property.hpp"

namespace starling {

/// The ranks that run the tests. Every rank runs every test, and draws the same random numbers.
const World& world();

}  // namespace starling
