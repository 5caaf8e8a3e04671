#include "io/catalog.hpp"

namespace starling {

std::unique_ptr<SkyCoordinates> SkyCoordinates::read(
    const std::string& /*path*/, const ImageInfo& /*info*/,
    const std::function<void(const std::string&)>& /*warn*/) {
  return nullptr;  // No format's tags are read yet.
}

}  // namespace starling
