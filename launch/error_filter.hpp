#pragma once

#include <poll.h>

#include "launch/process.hpp"

namespace starling::launch {

/// Passes what a launcher writes on to standard error, less a false alarm. Open MPI and its child
/// both set the child's process group, and it warns whenever the child was first.
class ErrorFilter {
 public:
  ErrorFilter();

  /// What the launcher is to have as its standard error.
  int inlet() const { return inlet_.get(); }
  /// Adds what to wait for.
  void watch(std::vector<pollfd>& waits) const;
  /// Passes on what it can without waiting for a slow reader.
  void pump();

 private:
  Descriptor inlet_;
  Descriptor outlet_;
  std::string held_;
};

}  // namespace starling::launch
