#include "text_file.hpp"

#include <fmt/core.h>

#include <starling/input_file.hpp>
#include <starling/text.hpp>

#include "characters.hpp"

namespace starling::language {

std::string read_text_file(const std::string& path) {
  constexpr Index most_megabytes = 32;
  const InputFile file(path);
  if (file.size() > most_megabytes << 20) {
    throw InputError(
        fmt::format("{} is larger than {} MB; use a part of it", path, most_megabytes));
  }
  std::string text = file.head(file.size());
  if (text.find('\0') != std::string::npos || CharacterJoiner().add(text) != text) {
    throw InputError(fmt::format("{} is not text in UTF-8; save it in that encoding", path));
  }
  if (text.starts_with("\uFEFF")) text.erase(0, 3);
  text = replaced(replaced(text, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

}  // namespace starling::language
