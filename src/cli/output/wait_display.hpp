#pragma once

#include "lock/backend.hpp"

namespace dlock::cli {

// Tells of a wait: on a terminal as one line that keeps itself current and is wiped at the end,
// otherwise with a line for each holder, under --verbose or once a CI job has waited for a while.
class WaitDisplay {
public:
  WaitDisplay(bool wanted, Instant arrived) : m_wanted(wanted), m_arrived(arrived) {}
  WaitDisplay(const WaitDisplay&) = delete;
  WaitDisplay& operator=(const WaitDisplay&) = delete;
  ~WaitDisplay();

  // Returns how soon it wants to be called again.
  Duration show(const Claim& claim, const Busy& busy);

private:
  Duration log_holder(const Claim& claim, const Busy& busy);
  void draw(const Busy& busy, size_t width);

  bool m_wanted;
  Instant m_arrived;
  std::optional<std::string> m_logged; // who was in the way
  bool m_drawn = false;
};

} // namespace dlock::cli
