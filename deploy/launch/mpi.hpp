#pragma once

#include <span>

#include "launch/network.hpp"
#include "launch/process.hpp"

namespace starling::deploy {

/// An installed MPI library and its launcher.
struct Mpi {
  bool is_open_mpi = true;  ///< Otherwise it is MPICH.
  std::string launcher;

  /// The program that the launcher starts on the other nodes.
  std::string daemon() const { return is_open_mpi ? "orted" : "hydra_pmi_proxy"; }
};

/// The library that Starling is linked with, such as "Open MPI 4.1.4".
std::string own_mpi_version();
Mpi own_mpi();
/// The one that a program is linked with. For a script, or a program without MPI, it is Starling's.
Mpi mpi_of(const std::string& program);

/// A parameter of Open MPI from the environment, the user's file or the system's. Empty if unset.
std::string open_mpi_setting(const std::string& name);

/// A node of a job, as the launcher sees it. The first is the head.
struct Seat {
  Interface interface;  ///< It has no name when the head is alone.
  int ranks = 1;

  std::string host() const {
    return interface.name.empty() ? "localhost" : interface.address_text();
  }
};

/// The launcher's command. It starts a keeper for each rank, and its daemons through `relay`, which
/// is Starling under a path without spaces.
Spawn launcher_command(const Mpi& mpi, std::span<const Seat> seats, const std::string& relay,
                       double patience);

/// The variables that hold a rank to an interface.
Environment rank_settings(const Mpi& mpi, const std::string& interface);

}  // namespace starling::deploy
