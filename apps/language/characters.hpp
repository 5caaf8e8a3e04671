#pragma once

#include <string>
#include <string_view>

namespace starling::language {

/// The length of the UTF-8 character that the text starts with, or 0 if it starts with none.
std::size_t leading_character_bytes(std::string_view text);

/// Joins the bytes of tokens into whole UTF-8 characters. What is no character becomes U+FFFD.
class CharacterJoiner {
 public:
  /// The characters that these bytes complete.
  std::string add(std::string_view bytes);
  /// U+FFFD if the text ends within a character.
  std::string finish();

 private:
  std::string begun_;
};

/// Valid UTF-8 without what a terminal would obey: of the control characters, only new lines and
/// tabs stay. Carriage returns go, and the others become U+FFFD.
std::string for_terminal(std::string_view text);

}  // namespace starling::language
