#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace starling {

/// Where the running program's modules and its Python package lie: beside it in a build tree, and
/// otherwise where an installation puts them, wherever that has been moved.
std::filesystem::path module_folder();
std::filesystem::path python_folder();

/// Puts `folder` first among those that an environment variable lists.
void prepend_to_path(const char* variable, const std::string& folder);

/// Replaces this process by the command `words`. `remedy` ends the message if that fails.
[[noreturn]] void become(std::vector<std::string> words, const std::string& remedy);

}  // namespace starling
