#pragma once

#include <functional>

#include <starling/view.hpp>

namespace starling {

/// What OpenCV made of a PNG or JPEG: rows of BGR, BGRA or grey pixels, as they are stored.
struct DecodedPicture {
  View<const std::byte> rows;
  Index width = 0;
  int channels = 0;
  int sample_bytes = 0;
};

/// The module's entry. Calls `take` if the file could be decoded.
using PictureDecoder = void(const char* path, bool as_grey8,
                            const std::function<void(const DecodedPicture&)>& take);

}  // namespace starling
