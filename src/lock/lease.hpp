#pragma once

#include "os/clock.hpp"

#include <algorithm>

namespace dlock {

// What one grant or renewal allows. It counts from when the request was sent, because the store
// cannot have started its own count any earlier.
struct Lease {
  Instant sent;
  Duration length{};

  bool operator==(const Lease&) const = default;

  // The earliest moment at which the store may let go, allowing for 1% of clock drift.
  Instant expiry() const { return sent + length - std::chrono::nanoseconds(length) / 100; }

  // Time for a killed tree to die.
  Duration margin() const { return std::min<Duration>(length / 10, 1s); }

  Instant kill_at() const { return expiry() - margin(); }

  // Stopping takes at most the last third, which leaves the rest for outages.
  Instant terminate_at(Duration grace) const {
    return kill_at() - std::min(grace, length / 3 - margin());
  }

  Instant renew_at() const { return sent + length / 6; }

  // A job that started later would have too little time left to ride out a hiccup.
  Instant start_by() const { return sent + length / 3; }

  // Short enough that a request into a dead connection leaves time for one on a new connection.
  Duration request_timeout() const {
    return std::max(length / 10, std::min<Duration>(length / 6, 500ms));
  }
};

} // namespace dlock
