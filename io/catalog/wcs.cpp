#include <fmt/core.h>
#include <wcslib/wcs.h>
#include <wcslib/wcserr.h>
#include <wcslib/wcsfix.h>
#include <wcslib/wcshdr.h>
#include <wcslib/wcsmath.h>

#include <array>
#include <cmath>
#include <numbers>

#include "catalog/sky_sources.hpp"

namespace starling {
namespace {

using Position = SkyCoordinates::Position;
using Vector = std::array<double, 3>;

constexpr double degree = std::numbers::pi / 180;

Vector direction_of(Position place) {
  const double ring = std::cos(place.dec * degree);
  return {ring * std::cos(place.ra * degree), ring * std::sin(place.ra * degree),
          std::sin(place.dec * degree)};
}

/// A system of longitude and latitude, known by where its origin and its north pole lie in ICRS.
class TiltedSystem {
 public:
  TiltedSystem(Position origin, Position pole) : x_(direction_of(origin)), z_(direction_of(pole)) {
    for (int i = 0; i < 3; ++i) {
      y_[i] = z_[(i + 1) % 3] * x_[(i + 2) % 3] - z_[(i + 2) % 3] * x_[(i + 1) % 3];
    }
  }

  Position to_icrs(Position place) const {
    const Vector own = direction_of(place);
    const auto along = [&](int i) { return own[0] * x_[i] + own[1] * y_[i] + own[2] * z_[i]; };
    return {std::atan2(along(1), along(0)) / degree,
            std::atan2(along(2), std::hypot(along(0), along(1))) / degree};
  }

 private:
  Vector x_;
  Vector y_{};
  Vector z_;
};

/// Owns WCSLIB's description of a header's first two axes.
class Wcs final : public SkyCoordinates {
 public:
  explicit Wcs(const FitsHeader& header) {
    wcserr_enable(1);
    std::string cards;
    for (const std::string& card : header.cards) cards += card;
    int rejected = 0;
    int count = 0;
    wcsprm* all = nullptr;
    if (wcspih(cards.data(), narrow<int>(header.cards.size()), WCSHDR_all, 0, &rejected, &count,
               &all) != 0) {
      throw InputError("WCSLIB cannot parse its header");
    }
    wcs_->flag = -1;
    wcs_->err = nullptr;
    int axes = 2;
    // The first is the primary description, and the rest are its alternatives.
    const int status =
        count > 0 && all->naxis >= 2 ? wcssub(1, all, &axes, nullptr, wcs_.get()) : 1;
    wcsvfree(&count, &all);
    if (status != 0) throw InputError("its WCS does not describe the two axes of the image");
    unitfix(0, wcs_.get());
    celfix(wcs_.get());
    if (wcsset(wcs_.get()) != 0) {
      throw InputError(fmt::format("its WCS is invalid ({})",
                                   wcs_->err != nullptr ? wcs_->err->msg : "WCSLIB refuses it"));
    }
    if (wcs_->lng < 0 || wcs_->lat < 0) throw InputError("its WCS has no pair of sky axes");
    choose_frame();
  }

  Frame frame() const override { return frame_; }

  std::vector<Position> of(std::span<const Star> stars) const override {
    if (stars.empty()) return {};
    const auto count = std::ssize(stars);
    Grid<double> pixels(count, 2);
    Grid<double> world(count, 2);
    Grid<double> steps(4, count);  // which WCSLIB also returns
    std::vector<int> invalid(stars.size());
    for (int i = 0; const Star& star : stars) {
      pixels(i, 0) = star.x + 1;
      pixels(i++, 1) = star.y + 1;
    }
    const int status = wcsp2s(wcs_.get(), narrow<int>(count), 2, &pixels(0, 0), &steps(0, 0),
                              &steps(2, 0), &steps(3, 0), &world(0, 0), invalid.data());
    std::vector<Position> positions(stars.size(), {NAN, NAN});
    for (int i = 0; i < count && (status == 0 || status == WCSERR_BAD_PIX); ++i) {
      if (invalid[i] != 0) continue;
      Position& place = positions[i] = {world(i, wcs_->lng), world(i, wcs_->lat)};
      if (tilted_) place = tilted_->to_icrs(place);
      place.ra -= 360 * std::floor(place.ra / 360);
    }
    return positions;
  }

 private:
  void choose_frame() {
    const std::string_view longitude = wcs_->lngtyp;
    const double equinox = undefined(wcs_->equinox) ? 0 : wcs_->equinox;
    if (longitude == "RA") {
      frame_ = {wcs_->radesys, equinox};
    } else if (longitude == "GLON") {
      tilted_ = {{266.40498828654, -28.93617776179}, {192.85947789478, 27.12825241497}};
    } else if (longitude == "SLON") {
      tilted_ = {{42.31010922077, 59.52834997770}, {283.75408650037, 15.70893081468}};
    } else if (longitude == "ELON" && (equinox == 0 || equinox == 2000)) {
      tilted_ = {{359.99999594439, 0.00000461587}, {269.99998529778, 66.56071866139}};
    } else {
      throw InputError(fmt::format("its {} and {} axes cannot be converted to them", longitude,
                                   std::string_view(wcs_->lattyp)));
    }
  }

  static void release(wcsprm* wcs) {
    wcsfree(wcs);
    delete wcs;
  }

  std::unique_ptr<wcsprm, decltype(&release)> wcs_{new wcsprm{}, release};
  std::optional<TiltedSystem> tilted_;
  Frame frame_;
};

}  // namespace

std::unique_ptr<SkyCoordinates> make_wcs(const FitsHeader& header, const Caveat& caveat) {
  auto wcs = std::make_unique<Wcs>(header);
  const auto [system, equinox] = wcs->frame();
  if (system != "ICRS" && (system != "FK5" || equinox != 2000)) {
    caveat(fmt::format("gives ra and dec in its own frame, {}{}, and not for J2000", system,
                       equinox != 0 ? fmt::format(" of equinox {}", equinox) : ""));
  }
  return wcs;
}

}  // namespace starling
