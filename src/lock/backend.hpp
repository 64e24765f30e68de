#pragma once

#include "lock/claim.hpp"
#include "lock/lock_state.hpp"
#include "lock/outcome.hpp"
#include "lock/shared_rules.hpp"
#include "os/deadline.hpp"

#include <functional>
#include <memory>
#include <span>
#include <variant>

namespace dlock {

struct Grant {
  int64_t token = 0;
  std::optional<int64_t> slot;
  Duration valid_for{}; // from when the request was sent; at most the claim's lease
  // The store may have forgotten a holder, which needs this long to notice and stop.
  Duration settle{};
  // Of an offer, which a release has made no earlier than this. It counts from then, is short, and
  // is to be renewed at once.
  std::optional<Instant> offered_at;
};

struct Busy {
  StoreTime time;
  std::optional<Party> holder; // the oldest; none if the lock is on its way to an earlier waiter
  int64_t holders = 0;
  int64_t place = 0;         // in the queue, from 1
  bool has_own_tick = false; // a run has started for the claim's tick, which has attempts left
  std::optional<Freeze> freeze;
  std::optional<Party> newer; // the run that has superseded the claim; nothing else is then known

  // A lock that is on its way to someone may be on its way to a run of the same tick.
  bool calls_for_standby() const { return has_own_tick || (!holder && !freeze && !newer); }
};

// "held by ...", "frozen by ...", or both.
std::string describe(const Busy& busy);

// By the dedupe mark, or because the tick has had its runs.
struct Deduplicated {};

using Attempt = std::variant<Grant, Busy, Deduplicated>;

// What a claim does when the lock is busy.
enum class IfBusy {
  queue,
  stand_by, // queue if the answer calls for that, and else give up
  give_up,
};

inline bool stays_in_queue(IfBusy if_busy, const Busy& busy) {
  return if_busy == IfBusy::stand_by ? busy.calls_for_standby()
                                     : if_busy == IfBusy::queue && !busy.newer;
}

enum class Standing { held, revoked, lost };

struct HoldStatus {
  Standing standing = Standing::lost;
  Revocation revocation;
  Duration valid_for{}; // after a renewal
};

struct FreezeOrder {
  std::string by; // user@host
  std::string note;
  std::optional<Duration> length; // none: until it is thawed
};

struct Finding {
  enum class Level { ok, warning, problem };
  Level level = Level::ok;
  std::string subject;
  std::string text;
  std::string cure;
};

// Which keys a listing is about, and how much it needs to know of them.
struct ListQuery {
  enum class Interest { holders, counters, schedules, runs };
  Interest interest = Interest::holders;
  std::string prefix;
  std::function<bool(const std::string& key)> wanted;

  bool covers(const LockState& state) const {
    switch (interest) {
    case Interest::holders:
      return !state.is_free();
    case Interest::counters:
      return state.counters != Counters() || state.tick_mark || state.freeze;
    case Interest::schedules:
      return state.tick_mark.has_value();
    case Interest::runs:
      break;
    }
    return !state.history.empty();
  }
};

// A store of locks. It connects on first use and again after a failure, and serves one thread at a
// time. No call outlasts its deadline. A call that cannot know the answer throws an Error, and
// may have taken effect; every call can be repeated safely.
class Backend {
public:
  virtual ~Backend() = default;

  // Prepares, without contacting anything, what the front and the guardian must share.
  virtual void before_fork() {}

  // Whether a job can still be forked after a request. A client library may have changed the
  // environment by then, or opened descriptors that outlast an exec.
  virtual bool leaves_no_trace() const { return false; }

  // Called before an attempt that has time to spare. Returns when the store can bear one more
  // client.
  virtual void await_room(const Claim& /*claim*/, const Deadline& /*deadline*/) {}

  // A repeat finds the claim's own hold, renews it and returns the same token. A hold of its own
  // that has lapsed never had a job, and so is no run, here or in a release that says `cancelled`.
  virtual Attempt try_acquire(const Claim& claim, IfBusy if_busy, const Deadline& deadline) = 0;

  // Returns when another attempt is due, with the keys for which it is, or none for all. It may
  // return for nothing, but does not sleep through a release since the last attempt. A claim keeps
  // its place only while it keeps trying. Trouble with the store is a reason to return, not to
  // throw.
  virtual Strings await_change(std::span<const Claim> claims, const Deadline& deadline) = 0;

  // Called from inside a wait, which will then stand still for as long as the run is suspended.
  virtual void before_pause() {}

  // Extends the hold to the claim's lease, a revoked one too, whose job is yet to be stopped. Never
  // shortens one, and never recreates one.
  virtual HoldStatus renew(const Claim& claim, const Deadline& deadline) = 0;

  virtual HoldStatus check(const Claim& claim, const Deadline& deadline) = 0;

  // Returns when one of these holds may have been lost since it was last renewed or checked,
  // which includes any trouble with the store.
  virtual void await_threat(std::span<const Claim> claims, const Deadline& deadline) = 0;

  // Stores the run's result and the claim's leftovers, but keeps the hold. Neither its release nor
  // its lapse then adds a second result. Does nothing to a hold that is lost or revoked.
  virtual HoldStatus record(const Claim& claim, const ReleaseReport& report,
                            const Deadline& deadline) = 0;

  // Ends the claim's hold or its wait, and nobody else's. Returns whether it still held the lock.
  virtual bool release(const Claim& claim, const ReleaseReport& report,
                       const Deadline& deadline) = 0;

  virtual LockState inspect(const std::string& key, const Deadline& deadline) = 0;

  // Past runs are there if they are the interest, or the name has a schedule. `patience` bounds
  // each request, not the whole listing.
  virtual std::vector<LockState> list(const ListQuery& query, Duration patience) = 0;

  // Tells dlock holders to stop, deletes holds that no dlock guards, and clears minimum holds,
  // the dedupe mark and what is known of the last tick. Given an owner, it touches only that hold.
  // Returns the state before that.
  virtual LockState revoke(const std::string& key, const std::string& owner,
                           const Revocation& revocation, const Deadline& deadline) = 0;

  // Keeps every claim out that is not inside a holder, and leaves a freeze as it is if that would
  // outlast the order. Both return the state before.
  virtual LockState freeze(const std::string& key, const FreezeOrder& order,
                           const Deadline& deadline) = 0;
  virtual LockState thaw(const std::string& key, const Deadline& deadline) = 0;

  // Checks what is particular to this store, for runs like `trial`.
  virtual std::vector<Finding> diagnose(const Claim& trial, const Deadline& deadline) = 0;
};

} // namespace dlock
