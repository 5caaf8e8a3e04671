#include "launch/program.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <unistd.h>

#include <fstream>

#include <starling/input_file.hpp>

#include "launch/identity.hpp"
#include "runtime/supervision.hpp"

namespace starling::launch {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t largest_copy = 64'000'000;
constexpr int tenths_to_wait_for_lock = 30;

std::string path_of(const std::string& word) {
  const bool is_bare = word.find('/') == word.npos;
  if (std::string path = is_bare ? find_in_path(word) : ""; !path.empty()) return path;
  if (is_program(word)) return fs::absolute(word).lexically_normal();
  if (is_bare) {
    throw InputError(fmt::format(
        "'{}' is neither a command of Starling's nor a program; see starling --help", word));
  }
  std::error_code absent;
  throw InputError(fmt::format(
      "cannot run {}: {}", word,
      fs::exists(word, absent) ? "it is not an executable file" : "there is no such file"));
}

/// Whether a compiled program has this text among its bytes. A script may name anything.
bool mentions(const std::string& path, std::string_view text) {
  constexpr std::size_t block = 1 << 20;
  std::ifstream file(path, std::ios::binary);
  std::string bytes(block + text.size(), '\0');
  for (Index offset = 0; file.seekg(offset); offset += block) {
    file.read(bytes.data(), std::ssize(bytes));
    if (offset == 0 && !bytes.starts_with("\177ELF")) return false;
    if (bytes.find(text) != bytes.npos) return true;
  }
  return false;
}

bool is_python(const std::string& name) {
  return name == "python" || fnmatch("python3*", name.c_str(), 0) == 0;
}

/// Asking any other script what it can do would run the whole of it.
bool is_python_app(const Program& program) {
  return program.path.ends_with(".py") && program.bytes.find("starling") != std::string::npos &&
         program.bytes.find(".main()") != std::string::npos;
}

/// `words` are Python, any options of its own, a script and the script's arguments.
std::optional<Program> find_script(const Words& words) {
  const auto script = std::find_if(words.begin() + 1, words.end(),
                                   [](const std::string& word) { return !word.starts_with('-'); });
  if (script == words.end() || !script->ends_with(".py")) return std::nullopt;
  const InputFile refused_if_unreadable(*script, Recorded::no);
  Program program{.path = fs::absolute(*script).lexically_normal(),
                  .arguments = {script + 1, words.end()},
                  .bytes = program_bytes(*script),
                  .mpi = own_mpi(),
                  .interpreter = {words.begin(), script}};
  program.is_app = is_python_app(program);
  return program;
}

}  // namespace

bool Program::has_option(const std::string& name) const {
  return std::any_of(
      arguments.begin(), std::ranges::find(arguments, "--"),
      [&](const std::string& word) { return word == name || word.starts_with(name + "="); });
}

void Program::add_options(const Words& words) {
  arguments.insert(std::ranges::find(arguments, "--"), words.begin(), words.end());
}

App::Description Program::abilities() const {
  if (!is_app) return {};
  Words question = interpreter;
  question.push_back(path.empty() ? own_program() : path);
  question.insert(question.end(), arguments.begin(), arguments.end());
  return parse_abilities(output_of(question, {{abilities_variable, "1"}}));
}

std::string find_python(const std::string& name) {
  const std::string path = find_in_path(name);
  return path.empty() ? find_in_path("python3") : path;
}

Program find_program(Words words, const Words& commands) {
  if (words[0] == "python" && !find_python("python").empty()) words[0] = find_python("python");
  const std::string first = words[0];
  const std::string name = fs::path(first).filename();
  if (name.starts_with("mpirun") || name.starts_with("mpiexec")) {
    throw InputError(fmt::format("launch runs {} itself; leave it out, and use --ranks", name));
  }
  if (std::optional<Program> script = is_python(name) ? find_script(words) : std::nullopt) {
    script->interpreter[0] = path_of(first);
    return *script;
  }
  Program program{.is_starling = true};
  if (std::ranges::count(commands, first) == 0) {
    words.erase(words.begin());
    std::error_code absent;
    if (first != "starling") program.path = path_of(first);
    if (fs::equivalent(program.path, own_program(), absent)) program.path.clear();
    program.is_starling = program.path.empty() || name == "starling";
  }
  program.arguments = std::move(words);
  program.mpi = program.path.empty() ? own_mpi() : mpi_of(program.path);
  const auto is_in = [&](const char* folder) { return program.path.starts_with(folder); };
  if (!program.path.empty() && !is_in("/usr/") && !is_in("/bin/") && !is_python(name)) {
    // One that is too large to copy must be on the nodes already.
    if (fs::file_size(program.path) <= largest_copy) program.bytes = program_bytes(program.path);
  }
  program.is_app =
      program.is_starling || is_python_app(program) || mentions(program.path, abilities_variable);
  return program;
}

JobFolder::JobFolder(const Program& program) {
  const fs::path parent = access(".", W_OK) == 0 ? "" : cache_folder();
  std::string job = parent.empty() ? "" : fs::current_path();
  // A user's app that has been built anew may compute something else.
  if (!program.is_starling) job += program.path + program_checksum(program.bytes);
  for (const std::string& word : program.arguments) {
    if (word != "--json" && word != "--quiet") job.append(1, '\0').append(word);
  }
  path_ = parent / (".starling-job-" + program_checksum(job));
  for (int tries = 0; tries < tenths_to_wait_for_lock; ++tries) {
    std::error_code error;
    fs::create_directories(path_, error);
    if (error) {
      throw InputError(fmt::format("cannot make {}: {}; give --checkpoint PATH or --no-checkpoint",
                                   path_.string(), error.message()));
    }
    lock_ = Descriptor(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    const bool is_taken = flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (!is_taken && fs::exists(path_)) return;
    usleep(100'000);
  }
  throw InputError("the same command is already running in this folder; wait for it, or stop it");
}

JobFolder::~JobFolder() {
  std::error_code absent;
  if (!fs::exists(checkpoint(), absent) && !fs::exists(checkpoint() + ".previous", absent))
    discard();
}

void JobFolder::discard() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace starling::launch
