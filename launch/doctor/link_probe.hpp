#pragma once

namespace starling::launch {

/// What MPI achieves between the head and one node.
struct LinkSpeed {
  double latency_us = 0;  ///< One way: half the median round trip of one byte.
  double mbit = 0;        ///< The best of several large messages, there and back.
};

/// The role of a rank in the job that measures it. Rank 0 prints the two numbers. On one rank, it
/// only shows that MPI starts.
int play_link_probe();

}  // namespace starling::launch
