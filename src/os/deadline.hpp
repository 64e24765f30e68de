#pragma once

#include "os/clock.hpp"

#include <poll.h>

#include <algorithm>
#include <vector>

namespace dlock {

// Unwinds a blocking call that its caller no longer wants. Not a failure, so not an Error.
struct Interrupted {};

class Interrupter {
public:
  virtual ~Interrupter() = default;
  virtual int fd() const = 0;
  // Called when fd() is readable: consumes what arrived, and says whether to stop waiting.
  virtual bool interrupts() = 0;
};

// How long a call may block, and what may cut it short.
struct Deadline {
  Instant at = k_never;
  Interrupter* interrupter = nullptr;

  bool passed() const { return now() >= at; }
  Deadline no_later_than(Instant instant) const { return {std::min(at, instant), interrupter}; }
  Deadline within(Duration span) const { return no_later_than(now() + span); }
  // An equal share of the time left, for one of several things to try in turn.
  Deadline share(size_t count) const {
    return within(time_until(at) / static_cast<int>(std::max<size_t>(count, 1)));
  }
};

namespace os {

// These return false once the deadline has passed, and throw Interrupted.
bool wait_for_any(std::vector<pollfd>& watched, const Deadline& deadline);
bool wait_for(int fd, short events, const Deadline& deadline);
void sleep_until(const Deadline& deadline);

} // namespace os

} // namespace dlock
