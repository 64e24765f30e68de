#include "backend/queue/pace.hpp"

#include <algorithm>
#include <utility>

namespace dlock::queue {

Duration Pace::next_visit(int64_t place, bool is_woken, Instant time) {
  // Such a visit costs the server a connection, so a queue that stands still is seldom visited.
  constexpr Duration k_shortest_per_place = 2ms;
  constexpr Duration k_longest_per_place = 200ms;
  constexpr Duration k_longest_absence = 15s;
  const auto elapsed = std::chrono::floor<Duration>(time - std::exchange(m_visited, time));
  if (const int64_t last = std::exchange(m_place, place); last != 0) {
    m_per_place = std::clamp(last > place ? elapsed / (last - place) / 2 : m_per_place * 2,
                             k_shortest_per_place, k_longest_per_place);
  }
  const Duration wanted =
      is_woken ? std::clamp(place * k_heartbeat_per_place, k_heartbeat, k_slowest_heartbeat)
               : std::min(place * m_per_place, k_longest_absence);
  // The ticket was refreshed for the last interval, so a longer one applies only from the next on.
  return std::min(
      wanted,
      std::exchange(m_allowed, std::max(is_woken ? wanted : std::min(wanted * 2, k_longest_absence),
                                        k_heartbeat)));
}

} // namespace dlock::queue
