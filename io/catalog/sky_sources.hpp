#pragma once

#include "catalog/fits_header.hpp"
#include "io/catalog.hpp"

// The steps from a file to its sky coordinates. Each throws an InputError with just the cause.

namespace starling {

/// The XMP packet of a TIFF's page, a JPEG or a PNG. Empty if there is none.
std::string read_xmp(const std::string& path, Index page);

/// The FITS header that says what the packet's AVM tags say, for the image's rows from the top
/// down. Empty if the packet has no such tags.
FitsHeader header_from_avm(const std::string& xmp, const ImageInfo& info);

/// Hears what the user should know of an image, in words that follow its name.
using Caveat = std::function<void(const std::string&)>;

/// The header in a form that WCSLIB reads rightly, or nothing if its axes are not on the sky.
std::optional<FitsHeader> tidy_wcs_header(FitsHeader header, const Caveat& caveat);

std::unique_ptr<SkyCoordinates> make_wcs(const FitsHeader& header, const Caveat& caveat);

}  // namespace starling
