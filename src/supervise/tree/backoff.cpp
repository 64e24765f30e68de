#include "supervise/tree/backoff.hpp"

#include "base/log.hpp"
#include "os/children.hpp"

#include <poll.h>

#include <utility>

namespace dlock {

Instant Backoff::next_look(const Census& census) const {
  const bool has_event = static_cast<bool>(census.first_end);
  return now() + std::clamp<Duration>(time_since(m_since) / 2, has_event ? 20ms : 1ms,
                                      has_event ? 1s : 200ms);
}

void Backoff::complain_if_overdue(const Census& census) {
  // From the end of the first look, which on a slow /proc can itself take that long.
  m_killed_at = std::min(m_killed_at, now());
  if (time_since(m_killed_at) > 1s && !std::exchange(m_has_complained, true)) {
    log::error(cat("cannot stop ", census.summary(),
                   ", and will not release before it ends; for a job that changes user, run "
                   "dlock as that user"));
  }
}

void kill_and_wait(ProcessTree& tree) {
  log::stop_blocking();
  for (Backoff backoff;;) {
    os::reap_children();
    const Census census = tree.kill(Scope::everything);
    if (census.is_empty()) {
      return;
    }
    backoff.complain_if_overdue(census);
    // A wait that fails only makes for an early look.
    pollfd end{census.first_end.get(), POLLIN, 0};
    poll(&end, 1, static_cast<int>(std::max(time_until(backoff.next_look(census)), 1ms).count()));
  }
}

} // namespace dlock
