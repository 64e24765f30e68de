#include "lock/lock_set.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "lock/retry.hpp"

#include <exception>
#include <utility>

namespace dlock {

LockSet::LockSet(Backend& backend, const std::vector<Claim>& claims, Duration timeout)
    : m_backend(backend), m_timeout(timeout) {
  for (const Claim& claim : claims) {
    m_entries.push_back({.hold = {.claim = claim}});
  }
}

std::optional<Refusal> LockSet::acquire(const Waiter& waiter) try {
  Instant slow_until = k_never;
  while (true) {
    if (auto refusal = take_all(waiter)) {
      withdraw(m_timeout);
      return refusal;
    }
    // Taking a lock again renews it, or waits for it anew if it has lapsed meanwhile.
    if (settle(waiter.interrupter)) {
      continue;
    }
    const auto is_fresh = [](const Entry& entry) { return now() < entry.hold.lease.start_by(); };
    if (std::ranges::all_of(m_entries, is_fresh)) {
      return std::nullopt;
    }
    if (now() >= std::max(slow_until, waiter.until)) {
      throw Error(Fault::transient, cat("the store answers too slowly for a lease of ",
                                        format_duration(m_entries.front().hold.lease.length),
                                        "; choose a longer --lease"));
    }
    slow_until = std::min(slow_until, now() + m_timeout);
  }
} catch (const Interrupted&) {
  withdraw(std::min<Duration>(m_timeout, 1s));
  throw;
} catch (...) {
  withdraw(m_timeout / 10);
  throw;
}

// Waits at length for one lock only, holding no other, so no order of names can deadlock. The
// others get a short wait, which grows so that steady traffic on them does not starve the set.
std::optional<Refusal> LockSet::take_all(const Waiter& waiter) {
  std::vector<Entry*> order;
  for (Entry& entry : m_entries) {
    order.push_back(&entry);
  }
  std::ranges::sort(
      order, [](const Entry* a, const Entry* b) { return a->hold.claim.key < b->hold.claim.key; });
  Entry* lead = order.front();
  for (Duration patience = 0ms;; patience = std::min<Duration>(patience * 2 + 10ms, 1s)) {
    if (auto refusal = take(*lead, waiter.until, waiter)) {
      return refusal;
    }
    const Instant until =
        patience == 0ms ? now() : std::min(now() + jittered(patience), lead->hold.lease.renew_at());
    std::optional<Refusal> refusal;
    const auto refused = std::ranges::find_if(order, [&](Entry* entry) {
      return entry != lead && (refusal = take(*entry, std::min(until, waiter.until), waiter));
    });
    if (refused == order.end() || !(*refused)->in_store) {
      return refusal;
    }
    lead = *refused;
    // Some stores keep a lock for as long as its holder lives.
    for (Retries retries; const auto failure = withdraw(m_timeout, lead);) {
      retries.pause_or_throw(*failure,
                             {failure->is_outage() ? waiter.until : now(), waiter.interrupter});
    }
  }
}

// A claim that is refused before the waiter's own time is up stays in the queue.
std::optional<Refusal> LockSet::take(Entry& entry, Instant until, const Waiter& waiter) {
  const Claim& claim = entry.hold.claim;
  while (true) {
    const IfBusy if_busy = now() < waiter.until ? IfBusy::queue : IfBusy::give_up;
    const Attempt result = attempt(entry, if_busy, waiter);
    if (const auto* grant = std::get_if<Grant>(&result)) {
      entry.hold.grant = *grant;
      entry.hold.lease.length = grant->valid_for;
      return std::nullopt;
    }
    const auto* busy = std::get_if<Busy>(&result);
    entry.in_store = busy != nullptr && if_busy == IfBusy::queue;
    if (!entry.in_store || (until < waiter.until && now() >= until)) {
      return Refusal{claim.key, busy != nullptr ? std::optional(*busy) : std::nullopt};
    }
    const Deadline deadline{until, waiter.interrupter};
    m_backend.await_change(claim, waiter.on_wait ? deadline.within(waiter.on_wait(claim, *busy))
                                                 : deadline);
  }
}

// One answer from the store. An outage is waited out only once the store has been seen to work; a
// request that went unanswered is always repeated, because it may have been granted.
Attempt LockSet::attempt(Entry& entry, IfBusy if_busy, const Waiter& waiter) {
  const Duration budget = m_timeout - m_timeout / 10; // the rest is for withdrawing
  const Instant start = now();
  const Instant outage_until = m_reached ? waiter.until : start;
  const Instant silence_until = std::max(outage_until, start + budget);
  entry.in_store = true;
  for (Retries retries;;) {
    entry.hold.lease.sent = now();
    try {
      const Deadline deadline{silence_until, waiter.interrupter};
      Attempt result =
          m_backend.try_acquire(entry.hold.claim, if_busy, deadline.within(budget / 2));
      m_reached = true;
      return result;
    } catch (const Error& error) {
      if (!error.is_outage()) {
        throw;
      }
      const Instant limit = error.passes_soon() ? silence_until : outage_until;
      retries.pause_or_throw(error, {limit, waiter.interrupter});
    }
  }
}

// Returns whether it had to wait.
bool LockSet::settle(Interrupter* interrupter) {
  Duration longest = 0ms;
  for (Entry& entry : m_entries) {
    if (std::exchange(entry.settled_token, entry.hold.grant.token) != entry.hold.grant.token) {
      longest = std::max(longest, entry.hold.grant.settle);
    }
  }
  if (longest == 0ms) {
    return false;
  }
  log::detail(cat("giving a possible earlier holder ", format_duration(longest), " to stop"));
  os::sleep_until({now() + longest, interrupter});
  return true;
}

std::vector<Hold> LockSet::holds() const {
  std::vector<Hold> holds;
  for (const Entry& entry : m_entries) {
    holds.push_back(entry.hold);
  }
  return holds;
}

void LockSet::take_over() {
  for (Entry& entry : m_entries) {
    entry.in_store = true;
  }
}

bool LockSet::release(const ReleaseReport& report, Duration patience) {
  bool all_held = true;
  std::exception_ptr failure;
  for (Entry& entry : m_entries) {
    try {
      all_held = entry.in_store && release(entry, report, patience) && all_held;
    } catch (const Error&) {
      failure = std::current_exception();
      patience /= 2; // keeps the total bounded, and still reaches a cluster's other nodes
    }
  }
  if (failure && all_held) {
    std::rethrow_exception(failure);
  }
  return all_held;
}

bool LockSet::release(Entry& entry, const ReleaseReport& report, Duration patience) {
  const auto request = [&](const Deadline& deadline) {
    return m_backend.release(entry.hold.claim, report, deadline);
  };
  // With nothing to record, a store that is down is not worth waiting for.
  const bool held = patiently(patience, request, report.outcome != Outcome::cancelled);
  entry.in_store = false;
  return held;
}

std::optional<Error> LockSet::withdraw(Duration patience, const Entry* kept) {
  std::optional<Error> failure;
  const Instant until = now() + patience;
  for (Entry& entry : m_entries) {
    try {
      if (entry.in_store && &entry != kept) {
        release(entry, {.outcome = Outcome::cancelled}, time_until(until));
      }
    } catch (const Error& error) {
      log::detail(cat("could not withdraw: ", error.what()));
      failure = error;
    }
  }
  return failure;
}

} // namespace dlock
