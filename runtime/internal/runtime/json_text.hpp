#pragma once

#include <string>

#include <starling/app.hpp>

namespace starling {

/// The text as a JSON string, with U+FFFD for bytes that are no UTF-8.
std::string json_string(const std::string& text);

/// The `--json` line of a command that prints its own report: the usual keys, then the report's.
std::string json_line(const std::string& command, double seconds, const Report& report);

}  // namespace starling
