#pragma once

#include <starling/device.hpp>

#include "context.hpp"

namespace starling::gles::image {

/// False for any operation that is not one on images, or whose halo no texture can hold.
bool supports(const Context& context, const Operation& operation);

/// The operation is supported, and its shapes have been checked.
void run(Context& context, const Operation& operation);

}  // namespace starling::gles::image
