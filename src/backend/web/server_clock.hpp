#pragma once

#include "os/clock.hpp"

namespace dlock::web {

// A server's clock, from the whole seconds in the Date of its answers. Pure.
class ServerClock {
public:
  using Time = std::chrono::sys_time<std::chrono::microseconds>;

  // What the server's clock shows lies between these, whatever this host's wall clock does.
  struct Bounds {
    Time earliest;
    Time latest;

    // The host's own time where that may be right, which on most hosts makes it exact.
    Time best_guess(Time own) const;
  };

  void note(WallTime date, Instant sent, Instant received);

  // Only after a note(), and for no earlier instant.
  Bounds at(Instant instant) const;

private:
  std::optional<Bounds> m_bounds;
  Instant m_noted_at;
};

} // namespace dlock::web
