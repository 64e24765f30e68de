#include "schedule/ticks.hpp"

#include "base/duration.hpp"
#include "base/error.hpp"

namespace dlock::schedule {

namespace {

namespace chrono = std::chrono;

// cron takes a larger change for a correction, and just goes on from the new time.
constexpr chrono::seconds k_largest_change = 3h;
// No zone changes twice within this, or by more.
constexpr chrono::seconds k_window = 26h;
// A date can take 40 years to fall on the same day of the week again.
constexpr chrono::seconds k_horizon = chrono::years(50);

chrono::local_seconds local(Time time, chrono::seconds offset) {
  return chrono::local_seconds(time.time_since_epoch() + offset);
}

// The first time after `from` for which `is_past` holds, as it does for `to`.
template <typename Predicate>
Time bisect(Time from, Time to, const Predicate& is_past) {
  while (to - from > 1s) {
    const Time middle = from + (to - from) / 2;
    (is_past(middle) ? to : from) = middle;
  }
  return to;
}

Error never_fires() {
  return {Fault::usage,
          "in the hour, it names only times that this zone's clocks skip; choose another"};
}

} // namespace

std::optional<Time> Ticks::first_change(Time from, Time to) const {
  const auto differs = [&, offset = m_offsets(from)](Time time) {
    return m_offsets(time) != offset;
  };
  return differs(to) ? std::optional(bisect(from, to, differs)) : std::nullopt;
}

bool Ticks::is_repeated(Time time) const {
  const auto change = first_change(time - k_largest_change, time);
  const auto step = change ? m_offsets(*change - 1s) - m_offsets(*change) : 0s;
  return change && step < k_largest_change && time < *change + step;
}

Time Ticks::first_after(Time time) const {
  const bool is_fixed = m_expression.is_at_fixed_times();
  for (const Time end = time + k_horizon; time < end;) {
    const auto offset = m_offsets(time);
    const Time match(m_expression.first_from(local(time + 1s, offset)).time_since_epoch() - offset);
    if (const auto change = first_change(time, std::min(match, time + k_window))) {
      const auto step = m_offsets(*change) - offset;
      const bool is_skipped = match < *change + step && step < k_largest_change;
      const auto after = local(*change, offset + step);
      if (is_fixed
              ? is_skipped || (m_expression.first_from(after) == after && !is_repeated(*change))
              : m_expression.first_from(after) == after) {
        return *change;
      }
      time = *change;
    } else if (match > time + k_window) {
      time = std::max(time + k_window, match - k_window);
    } else if (is_fixed && is_repeated(match)) {
      time = match;
    } else {
      return match;
    }
  }
  throw never_fires();
}

Time Ticks::last_until(Time time) const {
  for (chrono::seconds span = 1min; span < 8 * k_horizon; span *= 8) {
    Time tick = first_after(time - span);
    // Halving what is left keeps a dense schedule from being walked through.
    for (Time end = time; tick <= time;) {
      const Time next = first_after(tick);
      if (next > time) {
        return tick;
      }
      const Time middle = next + (end - next) / 2;
      const Time later = first_after(middle);
      tick = later <= time ? later : next;
      end = later <= time ? end : middle;
    }
  }
  throw never_fires();
}

Time Ticks::of_start(Time time) const {
  const Time last = last_until(time);
  const Time next = first_after(time);
  return next - time <= std::min<chrono::seconds>((next - last) / 4, 1min) ? next : last;
}

} // namespace dlock::schedule
