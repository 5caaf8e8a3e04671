#pragma once

#include <optional>

#include <starling/view.hpp>

namespace starling {

/// A zlib stream of the pixels if each is 0 or 255, and otherwise nothing.
///
/// A thresholded sky is mostly noise, in which a general compressor searches long for matches and
/// gains nothing by them. This one spends a bit on black and two on white, and looks only for runs.
std::optional<Bytes> deflate_mask(std::span<const std::byte> pixels);

}  // namespace starling
