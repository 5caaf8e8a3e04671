#include <fmt/core.h>

#include "catalog/sky_sources.hpp"

namespace starling {

std::unique_ptr<SkyCoordinates> SkyCoordinates::read(
    const std::string& path, const ImageInfo& info,
    const std::function<void(const std::string&)>& warn) {
  const InputFile file(path);
  const std::string head = file.head(8);
  const bool is_fits = head.starts_with("SIMPLE") || head.starts_with("\x1f\x8b");
  try {
    return make_wcs(is_fits ? FitsHeader::read(file, info.place)
                            : header_from_avm(read_xmp(path, info.place), info),
                    [&](const std::string& caveat) { warn(fmt::format("{} {}", path, caveat)); });
  } catch (const InputError& cause) {
    warn(fmt::format("{} gives no ra and dec: {}", path, cause.what()));
    return nullptr;
  }
}

}  // namespace starling
