#include <starling/input_file.hpp>
#include <starling/io/kept_header.hpp>

#include <fmt/core.h>

#include <algorithm>

#include "catalog/fits_header.hpp"

namespace starling {
namespace {

/// How the source was stored, which the writer says anew.
bool is_about_storage(std::string_view keyword) {
  return is_like(
      keyword, {"SIMPLE", "XTENSION", "BITPIX", "NAXIS*", "EXTEND", "NEXTEND", "[PG]COUNT",
                "GROUPS", "BLOCKED", "INHERIT", "EXTNAME", "EXTVER", "EXTLEVEL", "BSCALE", "BZERO",
                "BLANK", "CHECKSUM", "DATASUM", "DATAMD5"});
}

bool is_about_tiles(std::string_view keyword) {
  return is_like(keyword, {"TFIELDS", "THEAP",   "TTYPE[0-9]*", "TFORM[0-9]*", "TUNIT[0-9]*",
                           "ZIMAGE",  "ZSIMPLE", "ZTENSION",    "ZBITPIX",     "ZNAXIS*",
                           "ZEXTEND", "Z?COUNT", "ZBLOCKED",    "ZTILE*",      "ZCMPTYPE",
                           "ZNAME*",  "ZVAL*",   "ZQUANTIZ",    "ZDITHER0",    "ZMASKCMP",
                           "ZSCALE",  "ZZERO",   "ZBLANK",      "ZHECKSUM",    "ZDATASUM"});
}

/// The least likeness at which a keyword stays true.
Likeness needed_for(std::string_view keyword) {
  if (is_like(keyword,
              {"DATAM[IAE]*", "GOODM*", "IRAF-M*", "CBLACK", "CWHITE", "SATURATE", "SATLEV*",
               "SATURLEV", "SAT_LEV", "MAXLIN", "BAYERPAT", "[XY]BAYROFF", "BAYOFF[XY]", "COLORTYP",
               "RDNOISE*", "READNOIS", "SKYSIG*", "FWHM", "SEEING"})) {
    return Likeness::pixels;
  }
  if (is_like(keyword,
              {"*GAIN*", "EPERADU",  "*ZP",      "*ZPT",   "MAGZ*",    "PHOTZP*", "ZP*",
               "ZMAG",   "ZEROP*",   "ZERO_PT",  "ABMAG*", "FLUXMAG0", "PHOTF*",  "PHOTMJSR",
               "NMGY",   "FLXSCALE", "PEDESTAL", "SKY",    "SKYVAL",   "SKYLEVEL"})) {
    return Likeness::flux;
  }
  return keyword == "BUNIT" ? Likeness::unit : Likeness::place;
}

bool is_about_planes(std::string_view keyword) {
  return is_like(keyword, {"WCSAXES*", "CTYPE[3-9]*", "CUNIT[3-9]*", "CNAME[3-9]*", "CRVAL[3-9]*",
                           "CRPIX[3-9]*", "CDELT[3-9]*", "CROTA[3-9]", "PC[3-9]_*", "CD[3-9]_*",
                           "PC?_[3-9]*", "CD?_[3-9]*"});
}

/// The cards that give one plane of a cube its own frequency, velocity or time.
FitsHeader moved_to_plane(const FitsHeader& header, Index plane) {
  FitsHeader moved;
  for (int axis = 3; plane > 0 && axis <= 9; ++axis) {
    const std::string keyword = fmt::format("{}NAXIS{}", header.has("ZIMAGE") ? "Z" : "", axis);
    const auto length =
        static_cast<Index>(std::clamp(header.number(keyword).value_or(1), 1.0, 1e9));
    const auto steps = static_cast<double>(plane % length);
    plane /= length;
    // A letter marks an alternative description of the axis.
    for (const char letter : std::string_view(" ABCDEFGHIJKLMNOPQRSTUVWXYZ")) {
      std::string suffix = std::to_string(axis);
      if (letter != ' ') suffix += letter;
      if (steps == 0 || !(header.has("CRPIX" + suffix) || header.has("CRVAL" + suffix))) continue;
      moved.set("CRPIX" + suffix, header.number("CRPIX" + suffix).value_or(0) - steps);
    }
  }
  return moved;
}

std::string tables_of(const InputFile& file, const FitsHeader& header) {
  const auto names_a_table = [](const std::string& card) {
    return is_like(FitsHeader::keyword_of(card),
                   {"C[PQ]DIS[12]*", "D2IMDIS[12]", "AXISCORR", "PS[1-9]_0*"});
  };
  std::string bytes;
  if (std::ranges::none_of(header.cards, names_a_table)) return bytes;
  for (const WcsTable& table : read_wcs_tables(file)) {
    for (const std::string& card : table.header.all_cards) bytes += card;
    bytes = ended_header(std::move(bytes));
    bytes += table.data;
  }
  return bytes;
}

std::string true_cards(const FitsHeader& header, const FitsHeader& moved, bool merges_planes,
                       Likeness likeness) {
  const bool is_tiled = header.has("ZIMAGE");
  std::string cards;
  bool keeps = false;
  for (const std::string& card : header.all_cards) {
    const std::string_view keyword = FitsHeader::keyword_of(card);
    if (keyword != "CONTINUE") {
      keeps = card.find_first_not_of(' ') != card.npos && !is_about_storage(keyword) &&
              !(is_tiled && is_about_tiles(keyword)) && needed_for(keyword) <= likeness &&
              !(merges_planes && is_about_planes(keyword)) && !moved.has(keyword);
    }
    if (keeps) cards += card;
  }
  for (const std::string& card : moved.cards) cards += card;
  return cards;
}

}  // namespace

KeptHeader KeptHeader::of(const Source& source, const std::string& output, const ImageInfo& result,
                          Likeness likeness) {
  if (!is_fits_name(output)) return {};
  const InputFile file(source.path);
  if (!is_fits(file)) return {};
  KeptHeader kept;
  try {
    const FitsHeader header = FitsHeader::read(file, source.info.place);
    kept = {true_cards(header, moved_to_plane(header, source.plane),
                       source.info.channels != result.channels, likeness),
            tables_of(file, header)};
  } catch (const InputError& cause) {
    refuse_to_read(source.path, cause.what());
  }
  file.require_unchanged();
  return kept;
}

}  // namespace starling
