#pragma once

#include "base/error.hpp"
#include "lock/backend.hpp"
#include "lock/lease.hpp"

namespace dlock {

struct Hold {
  Claim claim;
  Grant grant;
  Lease lease;
};

// Why a LockSet was not acquired.
struct Refusal {
  std::string key;
  std::optional<Busy> busy; // none: deduplicated
};

// Called before each sleep; returns how soon it wants to be called again.
using WaitListener = std::function<Duration(const Claim&, const Busy&)>;

struct Waiter {
  Instant until = k_never;
  Interrupter* interrupter = nullptr;
  WaitListener on_wait;
  Duration first_contact{}; // how long a store that has not answered yet may be down
};

// The claims of one run, taken all or none, with the retries that every store needs.
class LockSet {
public:
  // `timeout` is how long a store may fail to answer.
  LockSet(Backend& backend, const std::vector<Claim>& claims, Duration timeout);

  // Returns nothing once all are held, on leases fresh enough to start a job. Leaves nothing
  // behind in the store when it refuses or throws. Ends within the timeout of the waiter's limit.
  std::optional<Refusal> acquire(const Waiter& waiter);

  // In the order of the claims.
  std::vector<Hold> holds() const;

  // Takes for granted that the claims are in the store, put there by another process.
  void take_over();

  // Returns whether all were still held. Throws, after trying all, if it cannot tell.
  bool release(const ReleaseReport& report, Duration patience);

private:
  struct Entry {
    Hold hold;
    bool in_store = false;        // it may hold the lock or a place in the queue
    std::optional<Busy> busy;     // the last answer, unless that was a grant
    Instant due = Instant::min(); // for its next attempt
    Duration round_trip{};
    int64_t settled_token = 0;

    bool is_fresh() const { return now() < hold.lease.start_by(); }
  };
  using Entries = std::vector<Entry*>;

  std::optional<Refusal> take_all(const Waiter& waiter);
  Entry* take(const Entries& entries, Instant until, const Waiter& waiter);
  void await_change(const Entries& entries, Instant until, const Waiter& waiter);
  bool attempt(Entry& entry, const Waiter& waiter);
  Instant retry_limit(const Error& error, Instant start, const Waiter& waiter) const;
  bool settle(const Waiter& waiter);
  Instant last_moment(const Waiter& waiter) const;
  Duration time_left(const Waiter& waiter) const;
  Duration time_to_withdraw() const;
  Error too_slow() const;
  bool release(Entry& entry, const ReleaseReport& report, Duration patience);
  std::optional<Error> withdraw(const Entries& entries, Duration patience);
  void give_back(const Entries& entries, const Waiter& waiter);
  Entries entries();

  Backend& m_backend;
  std::vector<Entry> m_entries;
  Duration m_timeout;
  bool m_is_reached = false;
  bool m_has_answered = false;
};

} // namespace dlock
