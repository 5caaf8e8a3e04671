#pragma once

#include "launch/channel.hpp"
#include "launch/network.hpp"

namespace starling::launch {

/// What a warden says about its node when it starts.
struct Identity {
  std::string place;    ///< The same for two names of one node.
  std::string machine;  ///< The instruction set that Starling was built for.
  std::string mpi;      ///< The library and its version.
  std::string folder;   ///< The warden's own, which has a link to the program.
  int cores = 0;
  Attachment network;
};

/// The architecture and the checksum of this program. A warden prints it before its first message.
std::string own_build();

Identity identify_this_node(const std::string& folder);
void put(ByteWriter& writer, const Identity& identity);
Identity get_identity(ByteReader reader);

/// What a node's ranks are to run.
struct Assignment {
  std::string program;   ///< Its path on the head. Empty for the node's own Starling.
  std::string checksum;  ///< Of a program that is copied to a node that lacks it.
  Words arguments;
  std::string folder;
  Environment environment;
  std::string daemon;     ///< What MPI needs to find on the node.
  std::string interface;  ///< The one that carries the job, if there are other nodes.
  Words interpreter;      ///< With its options, if the program is a script for it.
};

void put(ByteWriter& writer, const Assignment& assignment);
Assignment get_assignment(ByteReader reader);

/// The bytes of a program, or nothing if it cannot be read.
std::string program_bytes(const std::string& path);
std::string program_checksum(const std::string& bytes);

}  // namespace starling::launch
