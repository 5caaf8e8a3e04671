#pragma once

#include "launch/process.hpp"

namespace starling::launch {

/// The descriptors on which the head's warden gets the job's standard output and input.
constexpr int job_output = 3;
constexpr int job_input = 4;

/// One on each node, at the far end of the supervisor's SSH connection. Every process of the job
/// there descends from it, and it ends them all when the supervisor says so, goes away or has been
/// silent for longer than `patience`.
int play_warden(double patience, bool is_head);

/// Stands between the MPI launcher and a rank. It tells the warden how the rank ended, and hides a
/// failure from the launcher, which would print banners and blur the cause.
int play_keeper();

/// Stands in for ssh: has the warden of the host `words[0]` run the rest, an MPI daemon's command.
int play_relay(const Words& words);

/// The socket in a warden's folder on which it hears from keepers and relays.
Descriptor open_warden_socket(const std::string& folder, bool listens);

/// The datagram socket on which a warden hears its ranks' news.
Descriptor open_news_socket(const std::string& path);

/// Sends the job's own standard streams to a keeper, or none if `streams` is empty.
void send_streams(int socket, const std::vector<int>& streams);

}  // namespace starling::launch
