#include "characters.hpp"

#include <bit>
#include <utility>

namespace starling::language {
namespace {

constexpr std::string_view no_character = "\uFFFD";

/// The length of a character that starts with this byte, or 0 if none does.
std::size_t length_from(unsigned char first) {
  return first < 0x80 ? 1 : first >= 0xC2 && first <= 0xF4 ? std::countl_one(first) : 0;
}

/// Some first bytes narrow the range of the second: that rules out surrogates, overlong forms and
/// all that lies past U+10FFFF.
bool may_follow(std::string_view begun, unsigned char byte) {
  const char first = begun.size() == 1 ? begun[0] : '\0';
  const int lowest = first == '\xE0' ? 0xA0 : first == '\xF0' ? 0x90 : 0x80;
  const int highest = first == '\xED' ? 0x9F : first == '\xF4' ? 0x8F : 0xBF;
  return byte >= lowest && byte <= highest;
}

}  // namespace

std::size_t leading_character_bytes(std::string_view text) {
  const std::size_t length = text.empty() ? 0 : length_from(text[0]);
  for (std::size_t at = 1; at < length; ++at) {
    if (at == text.size() || !may_follow(text.substr(0, at), text[at])) return 0;
  }
  return length;
}

std::string CharacterJoiner::add(std::string_view bytes) {
  std::string whole;
  for (const char byte : bytes) {
    if (!may_follow(begun_, byte)) whole += finish();
    begun_ += byte;
    const std::size_t length = length_from(begun_[0]);
    if (length == 0) whole += finish();
    if (length == begun_.size()) whole += std::exchange(begun_, {});
  }
  return whole;
}

std::string CharacterJoiner::finish() {
  return std::string(std::exchange(begun_, {}).empty() ? "" : no_character);
}

std::string for_terminal(std::string_view text) {
  std::string shown;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    const bool is_c1 =
        byte == 0xC2 && at + 1 < text.size() && static_cast<unsigned char>(text[at + 1]) < 0xA0;
    if (is_c1) ++at;
    if (byte == '\r') continue;
    const bool is_control = is_c1 || byte == 0x7F || (byte < ' ' && byte != '\n' && byte != '\t');
    shown += is_control ? no_character : text.substr(at, 1);
  }
  return shown;
}

}  // namespace starling::language
