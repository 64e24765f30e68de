#pragma once

#include "lock/tick.hpp"

#include <optional>
#include <string>
#include <vector>

// What a store can tell about a key. Every time here is on the store's clock.
namespace dlock {

using StoreTime = WallTime;

// A holder or a waiter. Of another program's, only the owner, type and lease are known.
struct Party {
  std::string owner;
  std::string type;
  std::string host;
  int64_t pid = 0;
  std::string command;
  std::string note;
  std::optional<StoreTime> since;
  std::optional<Duration> lease_left;
  std::optional<int64_t> token;
  std::optional<int64_t> slot;
  bool finished = false; // only its minimum hold remains
  bool revoked = false;
  bool unguarded = false;         // no process of dlock's stands behind it
  bool is_one_of_several = false; // its run has other names, and may be waiting for those
  std::optional<StoreTime> tick;

  // The processes that keep the lock now that the job has ended, if that is so.
  std::optional<std::string_view> leftovers() const;
};

// The note of a hold that stays for these processes.
std::string leftovers_note(std::string_view processes);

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
  std::vector<PastRun> history; // newest first
  Counters counters;
  std::optional<TickMark> tick_mark;
};

// "web1:7", or another program's owner.
std::string whereabouts(const Party& party);

// "cron.sh (pid 7 on web1) for 4.2s"
std::string describe(const Party& holder, StoreTime time);

} // namespace dlock
