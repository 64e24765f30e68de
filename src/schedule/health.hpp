#pragma once

#include "lock/lock_state.hpp"

namespace dlock::schedule {

// How a scheduled name is doing, by the store's clock.
struct Health {
  std::optional<StoreTime> last_tick;
  std::string outcome; // of that tick: a run's, or running, due or missed
  std::string host;
  std::optional<StoreTime> next_tick;
  std::string problem; // empty if there is none
};

// A tick may be `late` old before it must have a success or a live run.
Health assess(const LockState& state, const TickMark& mark, Duration late);

} // namespace dlock::schedule
