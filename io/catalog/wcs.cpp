#include <fmt/core.h>
#include <wcslib/wcs.h>
#include <wcslib/wcserr.h>
#include <wcslib/wcsfix.h>
#include <wcslib/wcshdr.h>

#include <cmath>
#include <utility>

#include "catalog/distortion.hpp"
#include "catalog/sky_sources.hpp"

namespace starling {
namespace {

/// From a pixel through its distortion and WCSLIB's projection to ICRS.
class Wcs final : public SkyCoordinates {
 public:
  Wcs(const FitsHeader& header, const FitsHeader& tidy, Distortion distortion)
      : distortion_(std::move(distortion)) {
    wcserr_enable(1);
    std::string cards;
    for (const std::string& card : tidy.cards) cards += card;
    int rejected = 0;
    if (wcspih(cards.data(), narrow<int>(tidy.cards.size()), WCSHDR_all, 0, &rejected,
               &parsed_.count, &parsed_.all) != 0 ||
        parsed_.count != 1 || parsed_.all->naxis != 2) {
      throw InputError("WCSLIB cannot parse its header");
    }
    wcs_ = parsed_.all;
    unitfix(0, wcs_);
    celfix(wcs_);
    if (wcsset(wcs_) != 0) {
      throw InputError(fmt::format("its WCS is invalid ({})",
                                   wcs_->err != nullptr ? wcs_->err->msg : "WCSLIB refuses it"));
    }
    if (wcs_->lng < 0 || wcs_->lat < 0) throw InputError("its WCS has no pair of sky axes");
    if (std::abs(wcs_->crval[wcs_->lat]) > 90) {
      throw InputError(
          fmt::format("its WCS is invalid (CRVAL{} is beyond the pole)", wcs_->lat + 1));
    }
    to_icrs_ = conversion_to_icrs(header, wcs_->lngtyp, wcs_->lattyp);
  }

  std::vector<Position> of(std::span<const Star> stars) const override {
    if (stars.empty()) return {};
    const auto count = std::ssize(stars);
    Grid<double> pixels(count, 2);
    Grid<double> world(count, 2);
    Grid<double> steps(4, count);  // which WCSLIB also returns
    std::vector<int> invalid(stars.size());
    for (int i = 0; const Star& star : stars) {
      const auto [x, y] = distortion_.corrected({star.x + 1, star.y + 1});
      pixels(i, 0) = x;
      pixels(i++, 1) = y;
    }
    const int status = wcsp2s(wcs_, narrow<int>(count), 2, &pixels(0, 0), &steps(0, 0),
                              &steps(2, 0), &steps(3, 0), &world(0, 0), invalid.data());
    std::vector<Position> positions(stars.size(), {NAN, NAN});
    for (int i = 0; i < count && (status == 0 || status == WCSERR_BAD_PIX); ++i) {
      if (invalid[i] != 0) continue;
      Position& place = positions[i] = to_icrs_({world(i, wcs_->lng), world(i, wcs_->lat)});
      place.ra -= 360 * std::floor(place.ra / 360);
    }
    return positions;
  }

 private:
  struct Parsed {
    Parsed() = default;
    Parsed(const Parsed&) = delete;
    Parsed& operator=(const Parsed&) = delete;
    ~Parsed() { wcsvfree(&count, &all); }

    int count = 0;
    wcsprm* all = nullptr;
  };

  Parsed parsed_;
  wcsprm* wcs_ = nullptr;
  Distortion distortion_;
  ToIcrs to_icrs_;
};

}  // namespace

std::unique_ptr<SkyCoordinates> SkyCoordinates::read(
    const std::string& path, const ImageInfo& info,
    const std::function<void(const std::string&)>& warn) {
  const InputFile file(path);
  std::unique_ptr<SkyCoordinates> sky;
  try {
    const FitsHeader header = is_fits(file) ? FitsHeader::read(file, info.place)
                                            : header_from_avm(read_xmp(path, info.place), info);
    if (const std::optional<FitsHeader> tidy = tidy_wcs_header(header, info)) {
      sky = std::make_unique<Wcs>(header, *tidy, Distortion(header, *tidy, file));
    }
  } catch (const InputError& cause) {
    warn(path + " gives no ra and dec: " + cause.what());
  }
  note_input(path);
  return sky;
}

}  // namespace starling
