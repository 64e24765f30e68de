#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace dlock {

using namespace std::chrono_literals;

using Duration = std::chrono::milliseconds;
using WallTime = std::chrono::sys_time<Duration>;

// Longer durations are refused, which keeps every sum of times far from overflow.
constexpr Duration k_longest_duration = std::chrono::days(3650);

// Reads "500ms", "1.5s", "1h30m", "7d", "5 min" or bare seconds. Throws a usage Error.
Duration parse_duration(std::string_view text);

// The exact spelling that parse_duration reads back: "1h30m", "1s500ms".
std::string format_duration(Duration duration);

// For people: "250ms", "4.2s", "3m07s", "2d04h".
std::string rounded_duration(Duration duration);

} // namespace dlock
