#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace starling {

/// XXH3 of the bytes. Passing one result as the next `seed` chains several buffers.
std::uint64_t checksum(std::span<const std::byte> bytes, std::uint64_t seed = 0);

/// Sixteen hexadecimal digits, as reports show a checksum.
std::string checksum_text(std::uint64_t value);

}  // namespace starling
