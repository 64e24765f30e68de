#pragma once

#include "lock/tick.hpp"

#include <optional>
#include <string>
#include <vector>

// What a store can tell about a key. Every time here is on the store's clock.
namespace dlock {

using StoreTime = WallTime;

// What `release --force`, or a superseding run, tells a holder.
struct Revocation {
  std::string by; // user@host; empty if a dlock before 0.2 revoked
  std::string note;
  bool skips_grace = false;
  bool forgets_schedule = false; // for the store alone

  bool operator==(const Revocation&) const = default;
};

struct Freeze {
  std::string by; // user@host; empty if the store has lost that
  std::string note;
  StoreTime since;
  std::optional<StoreTime> ends;
};

// A holder or a waiter. Of another program's, only the owner, type and lease are known.
struct Party {
  std::string owner;
  std::string type;
  std::string host;
  int64_t pid = 0;
  std::string command;
  std::string user;
  std::string note;
  std::string leftovers; // the processes that keep the lock now that the job has ended
  std::optional<StoreTime> since;
  std::optional<Duration> lease_left;
  std::optional<int64_t> token;
  std::optional<int64_t> slot;
  bool finished = false; // only its minimum hold remains
  bool revoked = false;
  Revocation revocation;
  bool unguarded = false;         // no process of dlock's stands behind it
  bool is_one_of_several = false; // its run has other names, and may be waiting for those
  std::optional<StoreTime> tick;
};

// Leftovers as the stores keep them, and back. Empty for none.
std::string leftovers_note(std::string_view processes);
std::string leftovers_in(std::string_view note);

struct PastRun {
  StoreTime started;
  std::string host;
  std::string command;
  Duration waited{};
  Duration held{};
  std::string outcome;
  std::optional<int64_t> exit_status;
  int64_t token = 0;
  std::optional<StoreTime> tick;
  std::string user;
  std::string note;
  Revocation revocation;
};

struct Counters {
  int64_t acquired = 0;
  int64_t busy = 0;
  int64_t deduplicated = 0;
  int64_t finished = 0; // the runs that the two sums cover
  int64_t failed = 0;
  int64_t lost = 0;
  Duration waited{};
  Duration held{};
  std::optional<StoreTime> last_success;

  bool operator==(const Counters&) const = default;
};

struct LockState {
  std::string key;
  StoreTime time;
  std::vector<Party> holders; // oldest first
  std::vector<Party> waiters; // in queue order
  std::optional<int64_t> permits;
  std::optional<Duration> dedupe_left;
  std::string dedupe_key;       // with which the latest run succeeded
  std::vector<PastRun> history; // newest first
  Counters counters;
  std::optional<TickMark> tick_mark;
  std::optional<Freeze> freeze;

  bool is_free() const { return holders.empty() && !freeze; }
  bool is_known() const {
    return !is_free() || !waiters.empty() || dedupe_left || tick_mark || counters != Counters();
  }
};

// "web1:7", or another program's owner.
std::string whereabouts(const Party& party);

// "cron.sh (pid 7 on web1)" and ", as ann (the note)", of a party that is dlock's.
std::string identify(const Party& party);
std::string user_and_note(const Party& party);

// "cron.sh (pid 7 on web1) for 4.2s, as ann (the note)"
std::string describe(const Party& holder, StoreTime time);

// "ann@web1 since 2026-06-01 12:00:00 UTC, for another 5m00s (the note)"
std::string describe(const Freeze& freeze, StoreTime time);

// "ann@web1 (the note)"
std::string describe(const Revocation& revocation);

} // namespace dlock
