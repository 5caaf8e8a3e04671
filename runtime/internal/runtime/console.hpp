#pragma once

#include <cstdio>
#include <mutex>
#include <optional>
#include <string>

#include "runtime/invocation.hpp"

namespace starling {

/// The program's standard output and error. It keeps messages from running into the progress bar.
class Console : public Audience {
 public:
  static constexpr double seconds_before_bar = 0.5;

  struct Terminal {
    int columns = 80;
    std::FILE* stream = stderr;
    bool is_relayed = false;  ///< By a launcher such as mpirun.
  };

  explicit Console(std::string program) : program_(std::move(program)) {}
  ~Console() override;

  void print(const std::string& text, std::FILE* stream) override;
  /// No bar is drawn from then on.
  void stream(const std::string& text) override;
  void tell(std::string_view kind, std::string message) override;
  /// Draws the bar, if the work has gone on for a while and a person is watching.
  void show(const Progress::State& state) override;
  void clear_bar();

 private:
  std::string program_;
  std::recursive_mutex mutex_;
  bool looked_for_terminal_ = false;
  std::optional<Terminal> terminal_;
  bool bar_drawn_ = false;
  bool streams_ = false;
  bool is_within_line_ = false;
};

/// The text with `?` for each control character, so that it cannot act on a terminal.
std::string printable(std::string text);

/// Whether standard input is a terminal, or is relayed from one by a launcher on this host.
bool has_keyboard();

}  // namespace starling
