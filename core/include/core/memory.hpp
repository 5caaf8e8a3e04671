#pragma once

#include <string>

#include <starling/view.hpp>

namespace starling {

/// The bytes this process can still count on: the least of its resource limits, its address space,
/// and its share of the free memory of the host or container, which `sharers` processes divide.
Index available_memory(int sharers = 1);

/// A size for a message, such as "1.5 GB".
std::string size_text(double bytes);

}  // namespace starling
