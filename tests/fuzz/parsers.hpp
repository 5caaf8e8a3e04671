#pragma once

#include <string>

namespace starling {

/// Gives the file to the parser that $STARLING_FUZZ names, and returns whether it was accepted. A
/// refusal is an Error; any other exception escapes, and is a finding.
bool parse_file(const std::string& path);

}  // namespace starling
