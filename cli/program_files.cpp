#include "program_files.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include <starling/error.hpp>

#include "cluster/launcher.hpp"
#include "core/unfinished_files.hpp"

namespace starling {
namespace {

namespace fs = std::filesystem;

fs::path folder_of_program(const char* built, const char* installed) {
  const fs::path program = fs::read_symlink("/proc/self/exe").parent_path();
  return fs::is_directory(program / built) ? program / built
                                           : (program / installed).lexically_normal();
}

}  // namespace

fs::path module_folder() {
  return folder_of_program("modules", STARLING_INSTALLED_MODULES);
}

fs::path python_folder() {
  return folder_of_program("python", STARLING_INSTALLED_PYTHON);
}

// An empty entry would stand for the working folder.
void prepend_to_path(const char* variable, const std::string& folder) {
  const std::string given(environment_value(variable));
  setenv(variable, (given.empty() ? folder : folder + ':' + given).c_str(), 1);
}

void become(std::vector<std::string> words, const std::string& remedy) {
  std::vector<char*> argv(words.size() + 1, nullptr);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  remove_unfinished_files();
  execvp(argv[0], argv.data());
  throw Error(fmt::format("cannot run {}: {}; {}", words[0], std::strerror(errno), remedy));
}

}  // namespace starling
