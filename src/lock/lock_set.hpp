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
};

// The claims of one run, taken all or none, with the retries that every store needs.
class LockSet {
public:
  // `timeout` is how long a store may fail to answer.
  LockSet(Backend& backend, const std::vector<Claim>& claims, Duration timeout);

  // Returns nothing once all are held, on leases fresh enough to start a job. Leaves nothing
  // behind in the store when it refuses or throws.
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
    bool in_store = false; // it may hold the lock or a place in the queue
    int64_t settled_token = 0;
  };

  std::optional<Refusal> take_all(const Waiter& waiter);
  std::optional<Refusal> take(Entry& entry, Instant until, const Waiter& waiter);
  Attempt attempt(Entry& entry, IfBusy if_busy, const Waiter& waiter);
  bool settle(Interrupter* interrupter);
  bool release(Entry& entry, const ReleaseReport& report, Duration patience);
  std::optional<Error> withdraw(Duration patience, const Entry* kept = nullptr);

  Backend& m_backend;
  std::vector<Entry> m_entries;
  Duration m_timeout;
  bool m_reached = false;
};

} // namespace dlock
