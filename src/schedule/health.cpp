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
  bool is_fine = false;
};

Fate fate_of(StoreTime tick, const LockState& state, const TickMark& mark) {
  const auto is_running = [tick](const Party& holder) {
    return holder.tick == tick && !holder.finished;
  };
  const auto holder = std::ranges::find_if(state.holders, is_running);
  if (holder != state.holders.end() && tick != mark.last_good) {
    return {"running", holder->host, true};
  }
  if (tick == mark.time && (mark.starts > 0 || !mark.outcome.empty())) {
    const bool has_ended = mark.owner.empty() && !mark.outcome.empty();
    return {has_ended ? mark.outcome : std::string(name_of(Outcome::lost)), mark.host,
            tick == mark.last_good};
  }
  if (const auto run = std::ranges::find(state.history, tick, &PastRun::tick);
      run != state.history.end()) {
    return {run->outcome, run->host,
            run->outcome == name_of(Outcome::ran) || tick == mark.last_good};
  }
  // Before the last success, only a history that reaches back so far can show a gap.
  const auto is_earlier = [tick](const PastRun& run) { return run.tick && *run.tick < tick; };
  const bool is_gap = tick > mark.last_good ||
                      (tick < mark.last_good && std::ranges::any_of(state.history, is_earlier));
  return {"missed", "", !is_gap};
}

} // namespace

Health assess(const LockState& state, const TickMark& mark, Duration late) try {
  const ZonedTicks ticks(Expression(mark.schedule.expression),
                         Zone::recalled(mark.schedule.zone, mark.schedule.zone_rule));
  const StoreTime newest = ticks.last_until(whole(state.time));
  const StoreTime last = newest < mark.since ? mark.time : std::max(newest, mark.time);
  const StoreTime due = ticks.last_until(whole(state.time - late));
  const Fate latest = fate_of(last, state, mark);
  Health health{last, latest.outcome == "missed" && last > due ? "due" : latest.outcome,
                latest.host, ticks.first_after(whole(std::max(state.time, last)))};
  for (const Party& holder : state.holders) {
    if (holder.tick && !holder.finished && ticks.first_after(whole(*holder.tick)) <= state.time) {
      health.problem = cat("the run for ", ZonedTicks::format(whole(*holder.tick)),
                           " has outlasted the next tick: ", describe(holder, state.time));
    }
  }
  if (const Fate fate = fate_of(due, state, mark);
      health.problem.empty() && due >= mark.since && !fate.is_fine) {
    health.problem = fate.outcome == "missed"
                         ? cat("no run started for ", ZonedTicks::format(whole(due)))
                         : cat("the run for ", ZonedTicks::format(whole(due)), " on ", fate.host,
                               " ended as ", fate.outcome);
  }
  return health;
} catch (const Error& error) {
  return {.last_tick = mark.time, .problem = cat("its schedule cannot be read: ", error.what())};
}

} // namespace dlock::schedule
