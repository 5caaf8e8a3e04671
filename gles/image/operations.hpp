#pragma once

#include <starling/device.hpp>

#include "context.hpp"

namespace starling::gles::image {

/// False for any operation that is not one on images.
inline bool supports(const Operation& /*operation*/) {
  return false;
}

/// The operation is supported, and its shapes have been checked.
inline void run(Context& /*context*/, const Operation& /*operation*/) {}

}  // namespace starling::gles::image
