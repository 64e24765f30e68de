#include "os/deadline.hpp"

#include "base/error.hpp"

#include <cerrno>

namespace dlock::os {

bool wait_for_any(std::vector<pollfd>& watched, const Deadline& deadline) {
  Interrupter* const interrupter = deadline.interrupter;
  while (true) {
    watched.push_back({interrupter != nullptr ? interrupter->fd() : -1, POLLIN, 0});
    const timespec timeout = to_timespec(std::max(deadline.at - now(), 0ns));
    const int ready =
        ppoll(watched.data(), watched.size(), deadline.at == k_never ? nullptr : &timeout, nullptr);
    const bool poked = watched.back().revents != 0;
    watched.pop_back();
    if (ready < 0 && errno != EINTR) {
      throw system_error("ppoll");
    }
    if (poked && interrupter->interrupts()) {
      throw Interrupted();
    }
    if (ready > (poked ? 1 : 0)) {
      return true;
    }
    if (deadline.passed()) {
      return false;
    }
  }
}

bool wait_for(int fd, short events, const Deadline& deadline) {
  std::vector<pollfd> watched{{fd, events, 0}};
  return wait_for_any(watched, deadline);
}

void sleep_until(const Deadline& deadline) {
  wait_for(-1, 0, deadline);
}

} // namespace dlock::os
