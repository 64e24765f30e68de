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

struct Leeway {
  Duration late{};  // how old a tick may be without a success or a live run
  Duration since{}; // for how much longer than until the next is that old a tick is reported
};

Health assess(const LockState& state, const TickMark& mark, Leeway leeway);

} // namespace dlock::schedule
