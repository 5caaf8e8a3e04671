#include <starling/io/photometry.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <initializer_list>
#include <numbers>
#include <numeric>
#include <string_view>
#include <utility>

#include <starling/text.hpp>

#include "catalog/fits_header.hpp"

namespace starling {
namespace {

using Figure = Photometry::Figure;
using Keywords = std::initializer_list<const char*>;

/// Whether one of the phrases is in the text, and is not the start or the end of a longer word.
bool mentions(const std::string& text, Keywords phrases) {
  const auto joins = [&](std::size_t left) {
    const auto in_word = [&](std::size_t at) {
      return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
    };
    return in_word(left) && in_word(left + 1);
  };
  for (const std::string_view phrase : phrases) {
    for (auto at = text.find(phrase); at != text.npos; at = text.find(phrase, at + 1)) {
      if (!joins(at - 1) && !joins(at + phrase.size() - 1)) return true;
    }
  }
  return false;
}

bool says_per_second(const std::string& text) {
  return mentions(text, {"/s", "/ s", "/sec", "/second", "s-1", "s^-1", "s**-1", "per s", "per sec",
                         "per second", "cps", "1s", "1 s", "1sec", "1 sec", "1 second", "1-second",
                         "one second"});
}

bool says_electrons(const std::string& text) {
  return mentions(text, {"e", "el", "elec", "electron", "electrons", "photoelectrons"});
}

/// The keywords of photometry, as instruments and programs write them.
class PhotometryHeader {
 public:
  PhotometryHeader(const InputFile& file, Index place) : header_(FitsHeader::read(file, place)) {
    if (place > 0) {
      // A primary header with no image of its own describes the exposure of every extension.
      const FitsHeader primary = FitsHeader::read(file, 0);
      if (primary.number("NAXIS") == 0) {
        header_.cards.insert(header_.cards.begin(), primary.cards.begin(), primary.cards.end());
      }
    }
    unit_ = lower_case(header_.text("BUNIT"));
  }

  Figure zero_point() const {
    if (Figure figure = from_unit(); !figure.source.empty()) return figure;
    if (positive({"PHOTFLAM"}).value) return from_hubble();
    Figure found;
    for (const char* keyword : {"MAGZP", "MAGZERO", "PHOTZP", "FLUXMAG0", "MAGZPT", "L1ZP", "ZP",
                                "ZPT", "ZEROPT", "ZEROPNT", "MAG_ZP", "MAG_ZERO", "ZPAB"}) {
      const Figure next = from_keyword(keyword);
      if (found.value && next.value && std::abs(*found.value - *next.value) > 0.02) {
        return {{}, fmt::format("{} and {} disagree", found.source, next.source)};
      }
      if (!found.value && !next.source.empty()) found = next;
    }
    return found;
  }

  Figure gain() const {
    const bool is_physical =
        mentions(unit_, {"jy", "mjy", "ujy", "njy", "erg", "nanomaggy", "nanomaggies", "nmgy"});
    if (!is_physical && says_electrons(unit_)) return per_exposure({1, "BUNIT"});
    Figure figure = positive({"EGAIN", "ATODGAIN", "GAIN", "CCDGAIN", "GAIN_E"});
    // SWarp writes the gain of its result. Most programs leave that of the raw frames.
    if (!figure.value || header_.text("SOFTNAME") == "SWarp") return figure;
    const auto doubt = [&](std::string_view cause) {
      return Figure{{}, fmt::format("{} = {:g} {}", figure.source, *figure.value, cause)};
    };
    if (is_physical) {
      return doubt("is for counts, which BUNIT says the pixels are not");
    }
    const bool is_vague = (figure.source == "GAIN" || figure.source == "CCDGAIN") &&
                          !says_electrons(comment(figure.source));
    if (is_vague &&
        (*figure.value >= 30 || has({"SWCREATE", "OFFSET", "BLKLEVEL", "XPIXSZ", "BAYERPAT"}))) {
      return doubt("may be a setting of the camera");
    }
    if (positive({"STACKCNT", "NCOMBINE", "SNAPSHOT"}).value > 1) {
      return doubt("may be that of one frame of this stack");
    }
    return per_exposure(figure);
  }

  std::optional<double> saturation() const {
    const auto level = positive({"SATURATE", "SATLEVEL", "SATURLEV", "SAT_LEV", "SATLEV"}).value;
    return level > 1 ? level : std::nullopt;  // not a flag
  }

  bool colour_mosaic() const {
    return std::ranges::any_of(Keywords{"BAYERPAT", "COLORTYP", "CFAPAT"},
                               [&](const char* key) {
                                 const std::string pattern = lower_case(header_.text(key));
                                 return pattern.size() >= 4 &&
                                        pattern.find_first_not_of("rgbcmy") == pattern.npos;
                               }) ||
           header_.text("BAYERPAT") == "VALID";
  }

 private:
  bool has(Keywords keywords) const {
    return std::ranges::any_of(keywords, [&](const char* keyword) { return header_.has(keyword); });
  }

  /// The first of the keywords that has a value above 0. Programs write 0 for "unknown".
  Figure positive(Keywords keywords) const {
    for (const char* keyword : keywords) {
      if (header_.number(keyword) > 0) return {header_.number(keyword), keyword};
    }
    return {};
  }

  /// The comment, in lower case, of a keyword whose value is a number.
  std::string comment(std::string_view keyword) const {
    std::string words;
    for (const std::string& card : header_.cards) {
      if (FitsHeader::keyword_of(card) != keyword) continue;
      const std::size_t slash = card.find('/');
      words = slash == card.npos ? "" : card.substr(slash + 1);
    }
    return lower_case(words);
  }

  Figure exposure() const { return positive({"EXPTIME", "EXPOSURE"}); }

  /// A gain for pixels that may have been divided by the exposure time.
  Figure per_exposure(Figure gain) const {
    if (!says_per_second(unit_)) return gain;
    const Figure time = exposure();
    if (!time.value) return {{}, "BUNIT is per second, and there is no EXPTIME"};
    return {gain.value.value_or(0) * *time.value, gain.source + " and " + time.source};
  }

  /// The image's zero point, from that of one unit a second.
  Figure from_rate(double zero_point, const std::string& source) const {
    if (says_per_second(unit_)) return {zero_point, source};
    const Figure time = exposure();
    if (!time.value) return {{}, source + " is for one second, and there is no EXPTIME"};
    return {zero_point + 2.5 * std::log10(*time.value), source + " and " + time.source};
  }

  /// In steradians, or 0.
  double pixel_area() const {
    const auto term = [&](const char* keyword, double usual) {
      return header_.number(keyword).value_or(usual);
    };
    const double square_degrees =
        has({"CD1_1", "CD1_2"})
            ? term("CD1_1", 0) * term("CD2_2", 0) - term("CD1_2", 0) * term("CD2_1", 0)
            : term("CDELT1", 0) * term("CDELT2", 0) *
                  (term("PC1_1", 1) * term("PC2_2", 1) - term("PC1_2", 0) * term("PC2_1", 0));
    const bool in_degrees =
        !has({"CUNIT1"}) || lower_case(header_.text("CUNIT1")).starts_with("deg");
    const double radian = std::numbers::pi / 180;
    return term("PIXAR_SR", in_degrees ? std::abs(square_degrees) * radian * radian : 0);
  }

  /// Pixels in a physical unit have AB magnitudes, in which one jansky is 8.9.
  Figure from_unit() const {
    const std::string unit = unit_.substr(0, unit_.find("/pix"));
    if (unit == "mjy/sr" || unit == "mjy sr-1") {
      if (!(pixel_area() > 0)) return {{}, "BUNIT is MJy/sr, and a pixel's area is not given"};
      return {8.9 - 2.5 * std::log10(1e6 * pixel_area()), "BUNIT and the pixel's area"};
    }
    if (unit == "mjy" && !header_.text("BUNIT").starts_with("mJ")) {
      return {{}, "the M of BUNIT may be milli or mega"};
    }
    constexpr std::array<std::pair<std::string_view, double>, 7> units{{{"nanomaggy", 22.5},
                                                                        {"nanomaggies", 22.5},
                                                                        {"nmgy", 22.5},
                                                                        {"jy", 8.9},
                                                                        {"mjy", 16.4},
                                                                        {"ujy", 23.9},
                                                                        {"njy", 31.4}}};
    for (const auto& [name, zero_point] : units) {
      if (unit == name) return {zero_point, "BUNIT"};
    }
    return {};
  }

  /// PHOTFLAM is the flux density, in erg/s/cm²/Å, of one count a second at the wavelength
  /// PHOTPLAM.
  Figure from_hubble() const {
    const std::optional<double> wavelength = positive({"PHOTPLAM"}).value;
    if (!wavelength) return {{}, "PHOTFLAM comes without PHOTPLAM"};
    if (!mentions(unit_, {"electron", "electrons", "count", "counts", "dn", "adu"})) {
      return {{}, "PHOTFLAM needs a BUNIT of counts or electrons, per second or not"};
    }
    const double density = header_.number("PHOTFLAM").value_or(0) * *wavelength * *wavelength;
    return from_rate(-2.5 * std::log10(density) - 2.408, "PHOTFLAM, PHOTPLAM");
  }

  Figure from_keyword(const std::string& keyword) const {
    double value = header_.number(keyword).value_or(0);
    if (value == 0) return {};
    if (keyword == "FLUXMAG0") value = 2.5 * std::log10(value);
    if (!(value > 0 && value < 50)) {
      return {{}, fmt::format("{} = {} is no zero point", keyword, header_.text(keyword))};
    }
    if (keyword == "MAGZPT" && has({"EXTINCT"})) {  // The Cambridge pipeline's, for the zenith.
      const Figure airmass = positive({"AIRMASS", "AMSTART"});
      if (!airmass.value) return {{}, "MAGZPT is for the zenith, and there is no AIRMASS"};
      return from_rate(value - header_.number("EXTINCT").value_or(0) * (*airmass.value - 1),
                       "MAGZPT, EXTINCT, " + airmass.source);
    }
    if (keyword == "L1ZP" || says_per_second(comment(keyword))) return from_rate(value, keyword);
    // The surveys' keywords are for the pixels as they are. The rest are written either way.
    const bool is_settled = mentions(keyword, {"MAGZP", "MAGZERO", "PHOTZP", "FLUXMAG0"});
    const Figure time = exposure();
    if (is_settled || says_per_second(unit_) || time.value.value_or(1) == 1) {
      return {value, keyword};
    }
    return {{},
            fmt::format("{} may be for the whole exposure, which makes it {:g}, or for one second "
                        "of {}, which makes it {:g}",
                        keyword, value, time.source, value + 2.5 * std::log10(*time.value))};
  }

  FitsHeader header_;
  std::string unit_;
};

/// EGAIN is for one step of the camera's converter, but a camera of 12 bits shifts its values to
/// fill 16, and a stacking program may scale them to lie between 0 and 1.
void check_camera_gain(Figure& gain, std::span<const float> pixels) {
  constexpr std::size_t enough = 64;
  if (pixels.size() < enough) return;
  if (std::ranges::none_of(pixels, [](float value) { return value > 1; })) {
    gain = {{}, "EGAIN is for counts, and the pixels seem to be scaled to 1"};
    return;
  }
  int step = 0;
  for (const float value : pixels) {
    const float difference = std::abs(value - pixels[0]);
    if (!(difference < 65536) || difference != std::floor(difference)) return;
    step = std::gcd(step, static_cast<int>(difference));
  }
  if (step != 4 && step != 16 && step != 64) return;
  gain = {gain.value.value_or(0) / step, fmt::format("EGAIN and pixels in steps of {}", step)};
}

}  // namespace

Photometry Photometry::read(const std::string& path, const ImageInfo& info,
                            const std::function<Grid<float>()>& sample) {
  const InputFile file(path);
  if (!is_fits(file)) return {};
  Photometry found;
  try {
    const PhotometryHeader header(file, info.place);
    found = {header.zero_point(), header.gain(), header.saturation(),
             info.channels == 1 && header.colour_mosaic()};
  } catch (const InputError& cause) {
    found.zero_point.source = cause.what();
  }
  if (sample && found.gain.source == "EGAIN") check_camera_gain(found.gain, sample().values());
  return found;
}

}  // namespace starling
