// The two roles that the MPI launcher starts, and their socket to the warden.

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>

#include <starling/options.hpp>
#include <starling/text.hpp>

#include "cluster/launcher.hpp"
#include "cluster/session.hpp"
#include "launch/identity.hpp"
#include "launch/roles.hpp"

namespace starling::launch {
namespace {

constexpr std::size_t stream_count = 3;

/// One byte, and room for descriptors beside it.
struct Parcel {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(stream_count * sizeof(int))> room{};
  msghdr header{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = room.data(), .msg_controllen = room.size()};
};

/// Those that the warden sends, or else the launcher's pipes.
std::vector<int> receive_streams(int socket) {
  Parcel parcel;
  if (recvmsg(socket, &parcel.header, MSG_CMSG_CLOEXEC) != 1) fail_to("hear from the warden");
  std::vector<int> streams{-1, STDOUT_FILENO, STDERR_FILENO};
  if (const cmsghdr* control = CMSG_FIRSTHDR(&parcel.header)) {
    std::memcpy(streams.data(), CMSG_DATA(control), stream_count * sizeof(int));
  }
  return streams;
}

/// The next message, or nothing once the warden has gone.
std::optional<Message> await(Channel& warden) {
  while (!warden.closed()) {
    if (std::optional<Message> message = warden.take()) return message;
    std::vector<pollfd> waits;
    warden.watch(waits);
    wait_on(waits, 60);
    warden.pump();
  }
  return std::nullopt;
}

/// Slurm sends these to every process of a job. The ranks save on them, and need the rest alive.
void outlast_slurms_signals() {
  for (const int signal : {SIGTERM, SIGUSR1}) std::signal(signal, SIG_IGN);
}

}  // namespace

Descriptor open_warden_socket(const std::string& folder, bool listens) {
  Descriptor result(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (listens ? SOCK_NONBLOCK : 0), 0));
  sockaddr_un place{.sun_family = AF_UNIX};
  (folder + "/socket").copy(place.sun_path, sizeof place.sun_path - 1);
  const auto* address = reinterpret_cast<const sockaddr*>(&place);
  const bool opened = listens ? bind(result.get(), address, sizeof place) == 0 &&
                                    listen(result.get(), SOMAXCONN) == 0
                              : connect(result.get(), address, sizeof place) == 0;
  if (!opened) fail_to("open the socket in " + folder);
  return result;
}

Descriptor open_news_socket(const std::string& path) {
  Descriptor result(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un place{.sun_family = AF_UNIX};
  path.copy(place.sun_path, sizeof place.sun_path - 1);
  if (bind(result.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) != 0) {
    fail_to("open the socket " + path);
  }
  return result;
}

void send_streams(int socket, const std::vector<int>& streams) {
  Parcel parcel;
  if (streams.size() == stream_count) {
    cmsghdr* control = CMSG_FIRSTHDR(&parcel.header);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    control->cmsg_len = CMSG_LEN(stream_count * sizeof(int));
    std::memcpy(CMSG_DATA(control), streams.data(), stream_count * sizeof(int));
  } else {
    parcel.header.msg_controllen = 0;
  }
  sendmsg(socket, &parcel.header, MSG_NOSIGNAL);
}

int play_keeper() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  restore_given_cores();  // Taking a share of them is for the rank to do.
  const int rank = find_placement().rank;
  Descriptor socket = open_warden_socket(variable("STARLING_WARDEN"), false);
  Spawn spawn{.streams = receive_streams(socket.get())};
  if (rank != 0) spawn.streams[0] = -1;
  Channel warden(std::move(socket));
  const std::optional<Message> orders = await(warden);
  if (!orders) return 1;

  const Assignment assignment = get_assignment(orders->reader());
  if (assignment.environment.contains("SLURM_CPUS_ON_NODE")) outlast_slurms_signals();
  // Only rank 0 needs the files.
  if (chdir(assignment.folder.c_str()) != 0 && chdir(variable("HOME").c_str()) != 0 && rank == 0) {
    fail_to("enter " + assignment.folder);
  }
  spawn.words = assignment.arguments;
  spawn.words.insert(spawn.words.begin(), assignment.program);
  spawn.words.insert(spawn.words.begin(), assignment.interpreter.begin(),
                     assignment.interpreter.end());
  spawn.environment = assignment.environment;
  spawn.environment["PWD"] = std::filesystem::current_path();
  const pid_t process = start_process(spawn);
  warden.send(message(Verb::started, rank, process, getpid()));
  const int ending = wait_for(process);
  warden.send(message(Verb::ended, rank, ending));
  if (ending != 0) await(warden);
  return exit_status(ending);
}

int play_relay(const Words& words) {
  outlast_slurms_signals();
  Descriptor socket = open_warden_socket(variable("STARLING_WARDEN"), false);
  receive_streams(socket.get());
  Channel warden(std::move(socket));
  // As with ssh, the words are a command for a shell once they are joined.
  const std::string command = joined(std::span(words).subspan(1), " ");
  warden.send(message(Verb::relay, words[0], command));
  // Like ssh, it lasts as long as the daemon. A launcher takes an earlier end for a failure.
  while (await(warden)) continue;
  return 0;
}

}  // namespace starling::launch
