#include "backend/web/server_clock.hpp"

#include <algorithm>

namespace dlock::web {

namespace {

// Allows for 1% of drift, as a Lease does.
ServerClock::Bounds advanced(const ServerClock::Bounds& bounds, std::chrono::nanoseconds span) {
  using std::chrono::microseconds;
  return {bounds.earliest + std::chrono::floor<microseconds>(span - span / 100),
          bounds.latest + std::chrono::ceil<microseconds>(span + span / 100)};
}

} // namespace

ServerClock::Time ServerClock::Bounds::best_guess(Time own) const {
  const Time nearest = std::clamp(own, earliest, latest);
  return std::chrono::abs(nearest - own) < 1s ? nearest : earliest + (latest - earliest) / 2;
}

void ServerClock::note(WallTime date, Instant sent, Instant received) {
  const Bounds told{date, advanced({date, date + 1s}, received - sent).latest};
  const Bounds known = m_bounds ? at(received) : told;
  const Bounds both{std::max(told.earliest, known.earliest), std::min(told.latest, known.latest)};
  // They contradict each other after the clock was set, or when another server answers.
  m_bounds = both.earliest <= both.latest ? both : told;
  m_noted_at = received;
}

ServerClock::Bounds ServerClock::at(Instant instant) const {
  return advanced(m_bounds.value(), instant - m_noted_at);
}

} // namespace dlock::web
