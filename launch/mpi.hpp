#pragma once

#include <span>

#include "launch/network.hpp"
#include "launch/process.hpp"

namespace starling::launch {

/// A node of a job, as the launcher sees it. The first is the head.
struct Seat {
  Interface interface;  ///< It has no name when the head is alone.
  int ranks = 1;

  std::string host() const {
    return interface.name.empty() ? "localhost" : interface.address_text();
  }
};

/// What a launcher is asked to start.
struct Seating {
  std::span<const Seat> seats;
  std::string folder;  ///< The head's warden's, with a link to Starling. Its path has no spaces.
  double patience = 0;
};

/// All that differs between the MPI libraries' launchers.
struct Adapter {
  const char* daemon;  ///< What the launcher starts on the other nodes.
  /// Adds the options and variables that place the ranks and start daemons through the relay.
  void (*instruct)(Spawn& launcher, const Seating& seating);
  /// The variables that hold a rank to an interface.
  Environment (*confine)(const std::string& interface);
};

/// An installed MPI library and its launcher.
struct Mpi {
  std::string launcher;
  const Adapter* adapter = nullptr;
};

Mpi own_mpi();
/// The one that a program is linked with. For a script, or a program without MPI, it is Starling's.
Mpi mpi_of(const std::string& program);

/// The launcher's command, which starts a keeper for each rank.
Spawn launcher_command(const Mpi& mpi, const Seating& seating);

}  // namespace starling::launch
