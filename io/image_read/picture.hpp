#pragma once

#include <cstdio>
#include <functional>

#include "formats.hpp"

// What the readers of PNG and JPEG share. Neither can be read from the middle, so each is unpacked
// in one pass. Their 8-bit grey comes from inside the libraries, as OpenCV's does.

namespace starling {

using Stream = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;
Stream open_stream(const ByteSource& source);

/// The number in `size` bytes at `offset`, or 0 if the text ends first.
Index number_in(std::string_view text, Index offset, int size, bool big_endian = true);
Orientation exif_orientation(std::string_view exif);

/// Completes a layout that has its channels, type and orientation.
void describe_picture(const ByteSource& source, Layout& layout, Index width, Index height);

/// Has `decode` fill each row in turn, as the layout describes it.
StoredImage unpack_rows(const Layout& layout, const ImageRequest& request,
                        const std::function<void(Index y, std::span<std::byte> row)>& decode);

StoredImage decode_png(const ByteSource& source, const Layout& layout, const ImageRequest& request);
StoredImage decode_jpeg(const ByteSource& source, const Layout& layout,
                        const ImageRequest& request);

}  // namespace starling
