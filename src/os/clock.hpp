#pragma once

#include "base/duration.hpp"

#include <ctime>
#include <optional>
#include <string>

namespace dlock::os {

// Monotonic, shared by the processes of a host, and still counting while the machine is suspended.
struct BootClock {
  using duration = std::chrono::nanoseconds;
  using time_point = std::chrono::time_point<BootClock>;
  static time_point now();
};

// The same for processes whose BootClock is the same. Empty if that cannot be told.
const std::string& boot_identity();

timespec to_timespec(std::chrono::nanoseconds span);

// strftime in UTC.
std::string format_utc(std::chrono::system_clock::time_point time, const std::string& format);
// strptime in UTC. Nothing unless the whole text fits.
std::optional<WallTime> parse_utc(const std::string& text, const char* format);

} // namespace dlock::os

namespace dlock {

using Instant = os::BootClock::time_point;
constexpr Instant k_never = Instant::max();

inline Instant now() {
  return os::BootClock::now();
}

inline Duration time_since(Instant instant) {
  return std::chrono::floor<Duration>(now() - instant);
}

inline Duration time_until(Instant instant) {
  return std::chrono::ceil<Duration>(instant - now());
}

} // namespace dlock
