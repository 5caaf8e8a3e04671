#include "launch/error_filter.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <climits>

namespace starling::launch {

ErrorFilter::ErrorFilter() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_to("open a pipe");
  outlet_ = Descriptor(ends[0]);
  inlet_ = Descriptor(ends[1]);
  fcntl(outlet_.get(), F_SETFL, O_NONBLOCK);
}

void ErrorFilter::watch(std::vector<pollfd>& waits) const {
  waits.push_back(held_.empty() ? pollfd{outlet_.get(), POLLIN, 0}
                                : pollfd{STDERR_FILENO, POLLOUT, 0});
}

void ErrorFilter::pump() {
  std::array<char, PIPE_BUF> block{};
  // As many blocks as a pipe holds, so that a flood cannot keep the caller here.
  for (int round = 0; round < 16; ++round) {
    if (held_.empty()) {
      const ssize_t count = read(outlet_.get(), block.data(), block.size());
      if (count <= 0) return;
      held_.assign(block.data(), count);
    }
    for (std::size_t at = 0; (at = held_.find("sh: Warning: setpgid(")) != held_.npos;) {
      const std::size_t begin = held_.rfind('\n', at) + 1;
      held_.erase(begin, std::min(held_.find('\n', at), held_.size()) + 1 - begin);
    }
    if (pollfd room{STDERR_FILENO, POLLOUT, 0}; poll(&room, 1, 0) <= 0) return;
    const ssize_t written = write(STDERR_FILENO, held_.data(), held_.size());
    held_.erase(0, written < 0 ? held_.npos : written);
  }
}

}  // namespace starling::launch
