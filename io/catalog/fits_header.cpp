#include "catalog/fits_header.hpp"

#include <fast_float/fast_float.h>
#include <fmt/core.h>
#include <zlib.h>

#include <cmath>
#include <memory>

namespace starling {
namespace {

constexpr std::size_t most_cards = 100'000;

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  return text.substr(0, text.find_last_not_of(spaces) + 1);
}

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
  close_quote(card);
  return card;
}

/// After a keyword of its own with no value, WCSLIB passes over the next card.
bool has_value(const std::string& card) {
  const std::size_t start = card.find_first_not_of(' ', 9);
  return card[8] == '=' && start != card.npos && card[start] != '/';
}

FitsHeader next_header(gzFile stream) {
  FitsHeader header;
  std::string card(FitsHeader::card_bytes, ' ');
  while (gzfread(card.data(), card.size(), 1, stream) == 1) {
    card = well_formed(card);
    if (FitsHeader::keyword_of(card) == "END") return header;
    if (has_value(card)) header.cards.push_back(card);
    if (header.cards.size() > most_cards) {
      throw InputError(fmt::format("its header has more than {} keywords", most_cards));
    }
  }
  throw InputError("its header has no end");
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

/// An extension with INHERIT takes the primary header's frame, and its WCS if it has none.
void inherit(FitsHeader& extension, const FitsHeader& primary) {
  const bool has_axes = extension.has("CTYPE1");
  std::vector<std::string> taken;
  for (const std::string& card : primary.cards) {
    const std::string_view key = FitsHeader::keyword_of(card);
    if (!has_axes || key == "RADESYS" || key == "RADECSYS" || key == "EQUINOX") {
      taken.push_back(card);
    }
  }
  extension.cards.insert(extension.cards.begin(), taken.begin(), taken.end());
}

}  // namespace

std::optional<double> number_from(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = fast_float::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || !std::isfinite(value)) return std::nullopt;
  return value;
}

FitsHeader FitsHeader::read(const InputFile& file, Index hdu) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> stream(gzopen(file.path().c_str(), "rbe"),
                                                          gzclose);
  if (!stream) throw InputError("it cannot be opened again");
  const FitsHeader primary = next_header(stream.get());
  FitsHeader header = primary;
  for (Index passed = 0; passed < hdu; ++passed) {
    const Index data = round_up(gztell(stream.get()), FitsHeader::block_bytes);
    gzseek(stream.get(), data + round_up(data_bytes(header), FitsHeader::block_bytes), SEEK_SET);
    header = next_header(stream.get());
  }
  if (hdu > 0 && header.text("INHERIT") == "T") inherit(header, primary);
  return header;
}

std::string_view FitsHeader::keyword_of(std::string_view card) {
  return trimmed(card.substr(0, 8));
}

// Of a keyword that is there twice, WCSLIB takes the last.
const std::string* FitsHeader::find(std::string_view keyword) const {
  const auto card = std::ranges::find(cards.rbegin(), cards.rend(), keyword, keyword_of);
  return card != cards.rend() ? &*card : nullptr;
}

std::string FitsHeader::text(std::string_view keyword) const {
  const std::string* card = find(keyword);
  if (card == nullptr) return {};
  const std::string_view value = trimmed(std::string_view(*card).substr(9));
  return std::string(trimmed(value.starts_with('\'') ? value.substr(1, value.find('\'', 1) - 1)
                                                     : value.substr(0, value.find('/'))));
}

std::optional<double> FitsHeader::number(std::string_view keyword) const {
  std::string value = text(keyword);
  std::ranges::replace_if(
      value, [](char letter) { return letter == 'D' || letter == 'd'; }, 'E');
  return number_from(value);
}

void FitsHeader::set(std::string_view keyword, double value) {
  set_card(keyword, fmt::format("{:.17E}", value));
}

void FitsHeader::set(std::string_view keyword, std::string_view text) {
  set_card(keyword, fmt::format("'{:8.68}'", text));
}

void FitsHeader::set_card(std::string_view keyword, const std::string& value) {
  std::string card = well_formed(fmt::format("{:8}= {}", keyword, value));
  erase_if([&](std::string_view other) { return other == keyword_of(card); });
  cards.push_back(std::move(card));
}

}  // namespace starling
