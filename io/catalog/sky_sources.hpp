#pragma once

#include <starling/io/catalog.hpp>

#include "catalog/fits_header.hpp"

// The steps from a file to its sky coordinates. Each throws an InputError with just the cause.

namespace starling {

/// The XMP packet of a TIFF's page, a JPEG or a PNG. Empty if there is none.
std::string read_xmp(const std::string& path, Index page);

/// The FITS header that says what the packet's AVM tags say, for the image's rows from the top
/// down. Empty if the packet has no such tags.
FitsHeader header_from_avm(const std::string& xmp, const ImageInfo& info);

/// Whether the coordinates are the plate solution of a Digitized Sky Survey scan.
bool has_plate_solution(const FitsHeader& header);

/// The header's projection in a form that WCSLIB reads rightly, or nothing if its axes are not on
/// the sky. The frame, SIP and the lookup tables are left out.
std::optional<FitsHeader> tidy_wcs_header(const FitsHeader& header, const ImageInfo& info);

/// Gives `tidy` the size and rotation of the pixels.
void copy_matrix(const FitsHeader& header, const ImageInfo& info, FitsHeader& tidy);

/// Turns a longitude and a latitude into ICRS.
using ToIcrs = std::function<SkyCoordinates::Position(SkyCoordinates::Position)>;

/// For the header's frame. `longitude` and `latitude` name the axes, as in RA or GLON.
ToIcrs conversion_to_icrs(const FitsHeader& header, std::string_view longitude,
                          std::string_view latitude);

}  // namespace starling
