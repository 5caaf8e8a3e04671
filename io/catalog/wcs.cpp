#include <fmt/core.h>
#include <strings.h>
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
using Caveat = std::function<void(const std::string&)>;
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
    wcspih(cards.data(), narrow<int>(header.cards.size()), WCSHDR_all, 0, &rejected, &count, &all);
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

bool is_sky_axis(const std::string& type) {
  const std::string name = type.substr(0, std::min<std::size_t>(4, type.find('-')));
  return name == "RA" || name == "DEC" ||
         (name.size() == 4 && (name.ends_with("LON") || name.ends_with("LAT") ||
                               name.ends_with("LN") || name.ends_with("LT")));
}

/// WCSLIB would put a default in place of a number that is missing, in quotes or garbled.
void check_numbers(FitsHeader& header) {
  const auto read = [&](const char* keyword) {
    if (!header.has(keyword)) return false;
    const std::optional<double> value = header.number(keyword);
    if (!value) throw InputError(fmt::format("its {} is not a number", keyword));
    header.set(keyword, *value);
    return true;
  };
  for (const char* keyword : {"CRVAL1", "CRVAL2", "CRPIX1", "CRPIX2"}) {
    if (!read(keyword)) throw InputError(fmt::format("its WCS has no {}", keyword));
  }
  bool has_scale = header.has("CD001001");
  for (const char* keyword : {"CDELT1", "CDELT2", "CD1_1", "CD1_2", "CD2_1", "CD2_2", "PC1_1",
                              "PC1_2", "PC2_1", "PC2_2"}) {
    has_scale |= read(keyword);
  }
  if (!has_scale) throw InputError("its WCS has no CD matrix or CDELT");
  if (!header.text("CROTA2").empty()) read("CROTA2");
}

/// People write the equinox as 'J2000' or 'B1950' too.
void read_equinox(FitsHeader& header) {
  const std::string text = header.text("EQUINOX");
  const bool lettered = text.starts_with('J') || text.starts_with('B');
  if (const auto year = number_from(text.substr(lettered ? 1 : 0))) header.set("EQUINOX", *year);
}

/// Leaves one polynomial, under the name that WCSLIB knows it by.
void choose_distortion(FitsHeader& header, const Caveat& caveat) {
  const auto is_sip = [](std::string_view key) {
    return key.starts_with("A_") || key.starts_with("B_") || key.starts_with("AP_") ||
           key.starts_with("BP_");
  };
  const std::string type = header.text("CTYPE1");
  // SCAMP writes the terms of TPV under the name TAN, whose own parameters stop at 4.
  const bool has_scamp_terms =
      header.has("PV1_5") || header.has("PV2_5") || (header.has("PV1_1") && header.has("PV2_1"));
  if (has_scamp_terms && type.ends_with("-TAN-SIP")) {
    header.erase_if([](std::string_view key) { return key.starts_with("PV"); });
  } else if (has_scamp_terms && (type.ends_with("-TAN") || type.ends_with("-TPV"))) {
    for (const char* key : {"CTYPE1", "CTYPE2"})
      header.set(key, header.text(key).substr(0, 5) + "TPV");
    header.erase_if(is_sip);
  }

  const auto is_table = [&](const char* key) {
    return strcasecmp(header.text(key).c_str(), "lookup") == 0;
  };
  if (std::ranges::any_of(std::array{"CPDIS1", "CPDIS2", "D2IMDIS1", "D2IMDIS2"}, is_table)) {
    header.erase_if([](std::string_view key) {
      return key.starts_with("CPDIS") || key.starts_with("CPERR") || key == "DP1" || key == "DP2";
    });
    caveat("has distortion lookup tables, which ra and dec leave out");
  }
}

}  // namespace

std::unique_ptr<SkyCoordinates> make_wcs(FitsHeader header, const Caveat& caveat) {
  const bool is_plate_scan = header.has("PLTRAH") && header.has("AMDX1");
  if (!is_plate_scan) {
    const std::array types{header.text("CTYPE1"), header.text("CTYPE2")};
    if (std::ranges::none_of(types, is_sky_axis)) return nullptr;
    if (!std::ranges::all_of(types, is_sky_axis)) throw InputError("only one axis is on the sky");
    if (types[0].ends_with("-TAB") || types[1].ends_with("-TAB")) {
      throw InputError("its WCS is a table of coordinates (-TAB), which is not read");
    }
    check_numbers(header);
    choose_distortion(header, caveat);
  }
  read_equinox(header);

  auto wcs = std::make_unique<Wcs>(header);
  const auto [system, equinox] = wcs->frame();
  if (system != "ICRS" && (system != "FK5" || equinox != 2000)) {
    caveat(fmt::format("gives ra and dec in its own frame, {}{}, and not for J2000", system,
                       equinox != 0 ? fmt::format(" of equinox {}", equinox) : ""));
  }
  return wcs;
}

}  // namespace starling
