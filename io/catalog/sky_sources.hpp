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

/// Null if the header's axes are not on the sky. A `caveat` is said of the image, after its name.
std::unique_ptr<SkyCoordinates> make_wcs(FitsHeader header,
                                         const std::function<void(const std::string&)>& caveat);

}  // namespace starling
