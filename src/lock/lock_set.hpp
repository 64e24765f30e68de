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
  bool is_stale = false;
  std::vector<Refusal> others; // of a pool
};

// Called before each sleep; returns how soon it wants to be called again.
using WaitListener = std::function<Duration(const Claim&, const Busy&)>;

struct Waiter {
  Instant until = k_never;
  Interrupter* interrupter = nullptr;
  WaitListener on_wait;
  Duration first_contact{};            // how long a store that has not answered yet may be down
  std::optional<Duration> stale_after; // the age of a holder or a freeze that ends the wait
};

// How many of its claims a run needs.
enum class Need { all, any };

// The claims of one run, taken all or none, or any one of a pool, with the retries that every store
// needs.
class LockSet {
public:
  // `timeout` is how long a store may fail to answer.
  LockSet(Backend& backend, const std::vector<Claim>& claims, Duration timeout,
          Need need = Need::all);

  // Returns nothing once all are held, on leases fresh enough to start a job. Leaves nothing
  // behind in the store when it refuses or throws. Ends within the timeout of the waiter's limit,
  // unless it stands by for its tick.
  std::optional<Refusal> acquire(const Waiter& waiter);

  bool has_reached_store() const { return m_is_reached; }

  // In the order of the claims. Of a pool, the one that was taken.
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
    bool has_waited = false; // for other names, which must not count as the job's time
    int64_t settled_token = 0;

    bool is_fresh() const { return !has_waited && now() < hold.lease.start_by(); }
  };
  using Entries = std::vector<Entry*>;

  std::optional<Refusal> take_all();
  std::optional<Refusal> take_any();
  Entry* first_free(const Entries& pool, IfBusy choice);
  Refusal refusal_of(const Entry& entry) const;
  Entry* take(const Entries& entries, Instant until);
  void await_change(const Entries& entries, Instant until);
  bool attempt(Entry& entry, std::optional<IfBusy> choice = std::nullopt);
  void date_start(const Deadline& deadline);
  Duration time_to_staleness(const Entry& entry) const;
  Instant retry_limit(const Error& error, Instant start) const;
  IfBusy if_busy(const Claim& claim) const;
  void take_answer(Entry& entry, const Attempt& answer, IfBusy chosen);
  void follow_tick(const Entry& entry);
  bool settle();
  Instant last_moment() const;
  Duration time_left() const;
  Duration time_to_withdraw() const;
  Error too_slow() const;
  bool release(Entry& entry, const ReleaseReport& report, Duration patience);
  std::optional<Error> withdraw(const Entries& entries, Duration patience);
  void give_back(const Entries& entries);
  std::span<Entry> needed();
  bool is_fresh();
  Entries entries();

  Backend& m_backend;
  std::vector<Entry> m_entries;
  std::vector<Entry> m_passed_over; // the rest of a pool, for a run that has to ask again
  Duration m_timeout;
  Need m_need;
  Instant m_created = now();
  Waiter m_waiter; // its limit is the next tick while the run stands by
  Instant m_strategys_limit;
  bool m_is_reached = false;
  bool m_has_answered = false;
};

} // namespace dlock
