#pragma once

#include "base/error.hpp"
#include "lock/claim.hpp"
#include "lock/lock_state.hpp"

// What the lock rules in Lua and those in C++ have in common. The script's build reads each
// constant from here, so a constant is a plain number, or one of milliseconds.
namespace dlock {

constexpr size_t k_runs_remembered = 20;
constexpr size_t k_gaps_remembered = 20;

// How often a waiter comes again. Those far back come less often, so that a long queue does not
// swamp the store.
constexpr Duration k_heartbeat = 800ms;
constexpr Duration k_heartbeat_per_place = 25ms;
constexpr Duration k_slowest_heartbeat = 5000ms;
// How much later than that it is taken for dead.
constexpr Duration k_heartbeat_slack = 1600ms;

// How often a holder looks whether it still is one.
constexpr Duration k_check_interval = 900ms;
// How long a holder needs to notice that its lock is gone, and to kill its job.
constexpr Duration k_settle = 300ms;

// How far a tick may be ahead of the store's clock. One wrong clock would silence the other hosts.
constexpr Duration k_furthest_tick = 600000ms;

// A superseding run's start is no further ahead of the store's clock, unless that has been set
// back.
constexpr Duration k_clock_doubt = 1000ms;
// How long the newest of them is remembered at least, for an older one that comes late.
constexpr Duration k_newest_kept = 86400000ms;

// What a superseding claim tells the holder that it displaces.
Revocation displacement_by(const Claim& claim);

// `held_with` is the size of the semaphore that is in use, or nothing for a lock.
Error wrong_size(const Claim& claim, std::optional<int64_t> held_with);
Error write_inside_read(const Claim& claim);
Error tick_is_ahead(const Claim& claim, const Tick& tick, WallTime store_time);
Error other_zone(const Claim& claim, const Tick& tick, const ScheduleText& on_record);

} // namespace dlock
