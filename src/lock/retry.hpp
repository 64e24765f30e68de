#pragma once

#include "base/error.hpp"
#include "os/deadline.hpp"

namespace dlock {

// Randomly between a half and the whole, so that contenders fall out of step.
Duration jittered(Duration span);

// The pauses between the tries of one request.
class BackOff {
public:
  // Sleeps and returns true, unless fewer than `least_try` would then be left: a try with next to
  // no time would hide the real cause behind a time-out.
  bool pause(const Deadline& deadline, Duration least_try);

private:
  Duration m_pause = 5ms;
};

// Calls `request` with half the time, and again after each transient Error while time is left.
template <typename Request>
auto patiently(Duration patience, const Request& request, bool through_outages = false) {
  const Deadline deadline{now() + patience};
  for (BackOff back_off;;) {
    try {
      return request(deadline.within(patience / 2));
    } catch (const Error& error) {
      const bool curable = through_outages ? error.is_outage() : error.fault() == Fault::transient;
      if (!curable || !back_off.pause(deadline, patience / 20)) {
        throw;
      }
    }
  }
}

} // namespace dlock
