#pragma once

#include "lock/backend.hpp"

namespace dlock::cli {

// Tells of a wait: on a terminal as one line that keeps itself current and is wiped at the end,
// otherwise once, under --verbose.
class WaitDisplay {
public:
  WaitDisplay(bool wanted, Instant arrived) : m_wanted(wanted), m_arrived(arrived) {}
  WaitDisplay(const WaitDisplay&) = delete;
  WaitDisplay& operator=(const WaitDisplay&) = delete;
  ~WaitDisplay();

  // Returns how soon it wants to be called again.
  Duration show(const Claim& claim, const Busy& busy);

private:
  bool m_wanted;
  Instant m_arrived;
  bool m_logged = false;
  bool m_drawn = false;
};

} // namespace dlock::cli
