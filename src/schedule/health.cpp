#include "schedule/health.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "lock/outcome.hpp"
#include "schedule/zone.hpp"

#include <algorithm>

namespace dlock::schedule {

namespace {

Time whole(StoreTime time) {
  return std::chrono::floor<std::chrono::seconds>(time);
}

struct Fate {
  std::string outcome;
  std::string host;
};

Fate fate_of(StoreTime tick, const LockState& state, const TickMark& mark) {
  const bool is_latest = tick == mark.time;
  const auto is_running = [tick](const Party& holder) {
    return holder.tick == tick && !holder.finished;
  };
  const auto holder = std::ranges::find_if(state.holders, is_running);
  if (holder != state.holders.end() && !(is_latest && mark.has_succeeded())) {
    return {"running", holder->host};
  }
  if (is_latest && (mark.starts > 0 || !mark.outcome.empty())) {
    const bool has_ended = mark.owner.empty() && !mark.outcome.empty();
    return {has_ended ? mark.outcome : std::string(name_of(Outcome::lost)), mark.host};
  }
  const auto run = std::ranges::find(state.history, tick, &PastRun::tick);
  return run != state.history.end() ? Fate{run->outcome, run->host} : Fate{"missed"};
}

std::string why_none_started(const LockState& state, const TickMark& mark) {
  if (mark.starts > 0 && mark.time > state.time + 1min) {
    return cat("; ", mark.host, " has claimed ", ZonedTicks::format(whole(mark.time)),
               " already, so see to its clock");
  }
  if (state.freeze) {
    return "; the lock is frozen by " + describe(*state.freeze, state.time);
  }
  return state.holders.empty()
             ? ""
             : "; the lock is held by " + describe(state.holders.front(), state.time);
}

// The newest tick that is to be reported.
std::optional<StoreTime> bad_tick(const Ticks& ticks, const LockState& state, const TickMark& mark,
                                  Leeway leeway) {
  const StoreTime limit = state.time - leeway.late;
  const StoreTime due = ticks.last_until(whole(limit));
  // A run that is live may yet succeed, which would close the gap before it.
  const bool is_live = due >= mark.expected && fate_of(due, state, mark).outcome == "running";
  auto gaps = mark.gaps;
  gaps.emplace(gaps.begin(), mark.expected, is_live ? due : limit + 1s);
  for (const auto& [from, until] : gaps) {
    if (from < until && from <= limit) {
      const StoreTime tick =
          std::max<StoreTime>(from, ticks.last_until(whole(std::min(until - 1s, limit))));
      return tick >= due || tick > limit - leeway.since ? std::optional(tick) : std::nullopt;
    }
  }
  return std::nullopt;
}

} // namespace

Health assess(const LockState& state, const TickMark& mark, Leeway leeway) try {
  const ZonedTicks ticks(Expression(mark.schedule.expression),
                         Zone::recalled(mark.schedule.zone, mark.schedule.zone_rule));
  const StoreTime last = std::max<StoreTime>(ticks.last_until(whole(state.time)), mark.time);
  const Fate latest = fate_of(last, state, mark);
  const bool is_due = latest.outcome == "missed" && last > state.time - leeway.late;
  Health health{last, is_due ? "due" : latest.outcome, latest.host,
                ticks.first_after(whole(std::max(state.time, last)))};
  for (const Party& holder : state.holders) {
    if (holder.tick && !holder.finished && ticks.first_after(whole(*holder.tick)) <= state.time) {
      health.problem = cat("the run for ", ZonedTicks::format(whole(*holder.tick)),
                           " has outlasted the next tick: ", describe(holder, state.time));
      return health;
    }
  }
  if (const auto tick = bad_tick(ticks, state, mark, leeway)) {
    const Fate fate = fate_of(*tick, state, mark);
    const std::string when = ZonedTicks::format(whole(*tick));
    health.problem =
        fate.outcome == "missed"
            ? cat("no run started for ", when, why_none_started(state, mark))
            : cat("the run for ", when, " on ", fate.host, " did not succeed (", fate.outcome, ")");
  }
  return health;
} catch (const Error& error) {
  return {.last_tick = mark.time, .problem = cat("its schedule cannot be read: ", error.what())};
}

} // namespace dlock::schedule
