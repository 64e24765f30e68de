#pragma once

#include "base/error.hpp"
#include "os/deadline.hpp"

#include <optional>

namespace dlock {

// Randomly between a half and the whole, so that contenders fall out of step.
Duration jittered(Duration span);

// The tries of one request.
class Retries {
public:
  // Call it after a try that failed. Sleeps before the next, or throws if no time is left for one.
  void pause_or_throw(const Error& error, const Deadline& deadline);

private:
  Duration m_pause = 5ms;
  std::optional<Error> m_previous;
};

// Calls `request` with half the time, and again after each transient Error while time is left.
template <typename Request>
auto patiently(Duration patience, const Request& request, bool through_outages = false) {
  const Deadline deadline{now() + patience};
  for (Retries retries;;) {
    try {
      return request(deadline.within(patience / 2));
    } catch (const Error& error) {
      if (through_outages ? !error.is_outage() : !error.passes_soon()) {
        throw;
      }
      retries.pause_or_throw(error, deadline);
    }
  }
}

} // namespace dlock
