#pragma once

#include <starling/app.hpp>

#include "launch/mpi.hpp"

namespace starling::launch {

/// What the user asked to run.
struct Program {
  std::string path;  ///< Empty for the Starling that each node has.
  Words arguments;
  bool is_starling = false;
  bool is_app = false;  ///< It is Starling, or a user's app that is built on it.
  std::string bytes;    ///< Of a user's own program, for the nodes that lack it.
  Mpi mpi;
  bool converses = false;
  Words interpreter;  ///< Python and its own options, if `path` is a script that it was given.

  bool has_option(const std::string& name) const;
  /// Adds options where no `--` among the arguments can make them into something else.
  void add_options(const Words& words);
  /// What it says of itself, if it is an app.
  App::Description abilities() const;
};

/// The path of the Python of that name, or else of `python3`, as Debian has no `python`. Or empty.
std::string find_python(const std::string& name);

/// `words` start with one of Starling's `commands`, with `starling`, or with another program.
Program find_program(Words words, const Words& commands);

/// The checkpoint of a job whose user named none. It is in a hidden folder whose name follows from
/// the command, so the same command finds it again.
class JobFolder {
 public:
  /// Waits a little for a job that is still dying, and refuses one that is running.
  explicit JobFolder(const Program& program);
  JobFolder(const JobFolder&) = delete;
  JobFolder& operator=(const JobFolder&) = delete;
  /// Removes the folder unless it holds a checkpoint.
  ~JobFolder();

  std::string checkpoint() const { return path_ / "checkpoint"; }
  void discard();

 private:
  std::filesystem::path path_;
  Descriptor lock_;
};

}  // namespace starling::launch
