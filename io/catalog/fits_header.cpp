#include "catalog/fits_header.hpp"

#include <fast_float/fast_float.h>
#include <fmt/core.h>
#include <fnmatch.h>
#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>

#include <starling/output_file.hpp>
#include <starling/text.hpp>

namespace starling {
namespace {

constexpr std::size_t most_cards = 100'000;

/// Ends a quoted value at the end of its card, as CFITSIO does. WCSLIB would look for the closing
/// quote in the cards that follow, and overrun a buffer.
void close_quote(std::string& card) {
  const std::size_t opening = card.find_first_not_of(' ', 9);
  if (opening == card.npos || card[opening] != '\'') return;
  // Two quotes in a row stand for one.
  for (auto at = card.find('\'', opening + 1); at != card.npos; at = card.find('\'', at + 2)) {
    if (card[at + 1] != '\'') return;
  }
  card.back() = card.back() == '\'' ? ' ' : '\'';
}

std::string well_formed(std::string card) {
  card.resize(FitsHeader::card_bytes, ' ');
  std::ranges::replace_if(
      card, [](unsigned char letter) { return letter < ' ' || letter > '~'; }, ' ');
  if (card[8] == '=') close_quote(card);
  return card;
}

bool has_value(const std::string& card) {
  const std::size_t start = card.find_first_not_of(' ', 9);
  return card[8] == '=' && start != card.npos && card[start] != '/';
}

Index data_bytes(const FitsHeader& header) {
  const double axes = std::min(header.number("NAXIS").value_or(0), 999.0);
  double values = axes > 0 ? 1 : 0;
  // Random groups have a first axis of length 0, which does not count.
  for (int axis = header.text("GROUPS") == "T" ? 2 : 1; axis <= axes; ++axis) {
    values *= header.number(fmt::format("NAXIS{}", axis)).value_or(0);
  }
  const double bytes = std::abs(header.number("BITPIX").value_or(8)) / 8 *
                       header.number("GCOUNT").value_or(1) *
                       (header.number("PCOUNT").value_or(0) + values);
  if (!(bytes >= 0 && bytes < 0x1p53)) throw InputError("a header claims an impossible size");
  return static_cast<Index>(bytes);
}

/// Walks through the HDUs of a file that may be gzipped.
class HduStream {
 public:
  explicit HduStream(const InputFile& file) : stream_(gzopen(file.path().c_str(), "rbe"), gzclose) {
    if (!stream_) throw InputError("it cannot be opened again");
  }

  /// Nothing if the file ends first.
  std::optional<FitsHeader> next_header() {
    if (gzseek(stream_.get(), data_.end, SEEK_SET) < 0) return std::nullopt;
    FitsHeader header;
    std::string card(FitsHeader::card_bytes, ' ');
    while (gzfread(card.data(), card.size(), 1, stream_.get()) == 1) {
      if (data_.end > 0 && header.cards.empty() && !card.starts_with("XTENSION")) break;
      card = well_formed(std::move(card));
      if (FitsHeader::keyword_of(card) == "END") {
        data_.begin = round_up(gztell(stream_.get()), FitsHeader::block_bytes);
        data_.end = data_.begin + round_up(data_bytes(header), FitsHeader::block_bytes);
        return header;
      }
      if (has_value(card)) header.cards.push_back(card);
      if (has_value(card) || header.all_cards.size() < most_cards) header.all_cards.push_back(card);
      if (header.cards.size() > most_cards) {
        throw InputError(fmt::format("its header has more than {} keywords", most_cards));
      }
    }
    return std::nullopt;
  }

  Index data_size() const { return data_.size(); }

  /// Those of the last header. Only the padding may be missing.
  std::string data(const FitsHeader& header) {
    std::string bytes(narrow<std::size_t>(data_.size()), '\0');
    gzseek(stream_.get(), data_.begin, SEEK_SET);
    if (narrow<Index>(gzfread(bytes.data(), 1, bytes.size(), stream_.get())) < data_bytes(header)) {
      throw InputError(fmt::format("its {} table is truncated", header.text("EXTNAME")));
    }
    return bytes;
  }

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile)> stream_;
  Range data_;
};

/// An extension with INHERIT takes what it lacks from the primary header. Two solutions must not be
/// mixed, so one that has sky axes takes no part of the other.
void inherit(FitsHeader& extension, const FitsHeader& primary) {
  std::set<std::string> own;
  for (const std::string& card : extension.cards) own.emplace(FitsHeader::keyword_of(card));
  const auto is_taken = [&](const std::string& card) {
    const std::string key(FitsHeader::keyword_of(card));
    if (own.contains(key) && key != "HIERARCH") return false;
    if (is_like(key, {"SIMPLE", "NAXIS*", "EXTEND", "EXTNAME", "EXTVER", "CHECKSUM", "DATASUM"})) {
      return false;
    }
    // Hubble's primary headers say 2000 of their pointing, and the chips' axes are ICRS.
    if (key == "EQUINOX" && own.contains("CTYPE1") && !primary.has("RADESYS")) {
      return primary.number(key) != 2000;
    }
    return !own.contains("CTYPE1") ||
           !is_like(key,
                    {"CTYPE*", "CUNIT*", "CR[VPO][AIT][LXA]*", "CDELT*", "CD[0-9]*", "PC[0-9]*",
                     "P[VS][0-9]*", "PROJP*", "L??POLE*", "[AB]_*", "[AB]P_*", "WAT[0-9]*",
                     "C[PQ]DIS*", "D[PQ][0-9]*", "D2IM*", "AXISCORR", "AMD*", "WCSAXES*"});
  };
  std::vector<std::string> taken;
  std::vector<std::string> all_taken;
  bool takes = false;
  for (const std::string& card : primary.all_cards) {
    if (!card.starts_with("CONTINUE")) takes = is_taken(card);
    if (takes) all_taken.push_back(card);
    if (takes && has_value(card)) taken.push_back(card);
  }
  extension.cards.insert(extension.cards.begin(), taken.begin(), taken.end());
  extension.all_cards.insert(extension.all_cards.begin(), all_taken.begin(), all_taken.end());
}

}  // namespace

std::optional<double> number_from(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  std::string digits(text);
  std::ranges::replace_if(
      digits, [](char letter) { return letter == 'D' || letter == 'd'; }, 'E');
  const char* last = digits.data() + digits.size();
  double value = 0;
  const auto [end, error] = fast_float::from_chars(digits.data(), last, value);
  if (error != std::errc() || end != last || !std::isfinite(value)) return std::nullopt;
  return value;
}

bool is_like(std::string_view keyword, std::initializer_list<const char*> patterns) {
  const std::string word(keyword);
  return std::ranges::any_of(
      patterns, [&](const char* pattern) { return fnmatch(pattern, word.c_str(), 0) == 0; });
}

std::string fits_card(std::string_view keyword, std::string_view value) {
  return fmt::format("{:8}= {:>20}{:50}", keyword, value, "");
}

std::string fits_card(std::string_view keyword, Index value) {
  return fits_card(keyword, std::to_string(value));
}

std::string ended_header(std::string cards) {
  cards += "END";
  cards.resize(narrow<std::size_t>(round_up(std::ssize(cards), FitsHeader::block_bytes)), ' ');
  return cards;
}

bool is_fits_name(const std::string& path) {
  return is_like(extension_of(path), {".fits", ".fit", ".fts"});
}

bool is_fits(const InputFile& file) {
  const std::string head = file.head(8);
  return head.starts_with("SIMPLE") || head.starts_with("\x1f\x8b");
}

bool is_wcs_table(std::string_view extname) {
  return is_like(extname, {"WCSDVARR", "D2IMARR", "WCS-TAB"});
}

std::vector<WcsTable> read_wcs_tables(const InputFile& file) {
  constexpr Index most_bytes = Index{32} << 20;
  std::vector<WcsTable> tables;
  Index bytes = 0;
  HduStream stream(file);
  while (std::optional<FitsHeader> header = stream.next_header()) {
    if (!is_wcs_table(header->text("EXTNAME"))) continue;
    bytes += stream.data_size() + narrow<Index>(header->all_cards.size() * FitsHeader::card_bytes);
    if (bytes > most_bytes) {
      throw InputError(fmt::format("its lookup tables take more than {} MiB", most_bytes >> 20));
    }
    tables.push_back({*header, stream.data(*header)});
  }
  return tables;
}

FitsHeader FitsHeader::read(const InputFile& file, Index hdu) {
  HduStream stream(file);
  const auto next = [&] {
    std::optional<FitsHeader> header = stream.next_header();
    if (!header) throw InputError("its header has no end");
    return std::move(*header);
  };
  FitsHeader primary = next();
  if (hdu == 0) return primary;
  for (Index passed = 1; passed < hdu; ++passed) next();
  FitsHeader header = next();
  if (header.text("INHERIT") == "T") inherit(header, primary);
  return header;
}

std::string_view FitsHeader::keyword_of(std::string_view card) {
  return trimmed(card.substr(0, 8));
}

std::string FitsHeader::value_of(std::string_view card) {
  const std::string_view value = trimmed(card.substr(9));
  if (!value.starts_with('\'')) return std::string(trimmed(value.substr(0, value.find('/'))));
  std::string text;
  for (std::size_t at = 1; at < value.size(); ++at) {
    if (value[at] == '\'' && value.substr(at++, 2) != "''") break;
    text += value[at];
  }
  return std::string(trimmed(text));
}

// Of a keyword that is there twice, the last counts.
const std::string* FitsHeader::find(std::string_view keyword) const {
  const auto card = std::ranges::find(cards.rbegin(), cards.rend(), keyword, keyword_of);
  return card != cards.rend() ? &*card : nullptr;
}

std::string FitsHeader::text(std::string_view keyword) const {
  const std::string* card = find(keyword);
  return card != nullptr ? value_of(*card) : "";
}

std::optional<double> FitsHeader::number(std::string_view keyword) const {
  return number_from(text(keyword));
}

void FitsHeader::set(std::string_view keyword, double value) {
  set_card(keyword, fmt::format("{:.17E}", value));
}

void FitsHeader::set(std::string_view keyword, std::string_view text) {
  constexpr std::size_t room = 68;
  std::string quoted;
  for (const char letter : text) {
    const std::size_t count = letter == '\'' ? 2 : 1;
    if (quoted.size() + count > room) break;
    quoted.append(count, letter);
  }
  set_card(keyword, fmt::format("'{:8}'", quoted));
}

void FitsHeader::set_card(std::string_view keyword, const std::string& value) {
  std::string card = well_formed(fmt::format("{:8}= {}", keyword, value));
  std::erase_if(cards, [&](const std::string& other) { return keyword_of(other) == keyword; });
  cards.push_back(std::move(card));
}

}  // namespace starling
