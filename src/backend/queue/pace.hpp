#pragma once

#include "lock/shared_rules.hpp"
#include "os/clock.hpp"

namespace dlock::queue {

// When a waiter comes again. Pure.
class Pace {
public:
  // How long the ticket must last from the attempt that is about to be made.
  Duration patience() const { return m_allowed + k_heartbeat_slack; }

  // After an attempt that left the waiter at `place`. One that nothing will wake aims to be back
  // when the queue ahead of it has halved.
  Duration next_visit(int64_t place, bool is_woken, Instant time);

private:
  Duration m_allowed = k_heartbeat;
  Duration m_per_place = k_heartbeat_per_place;
  int64_t m_place = 0;
  Instant m_visited;
};

} // namespace dlock::queue
