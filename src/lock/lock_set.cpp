#include "lock/lock_set.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "lock/retry.hpp"

#include <exception>
#include <utility>

namespace dlock {

LockSet::LockSet(Backend& backend, const std::vector<Claim>& claims, Duration timeout, Need need)
    : m_backend(backend), m_timeout(timeout), m_need(need) {
  for (const Claim& claim : claims) {
    m_entries.push_back({.hold = {.claim = claim}});
    m_entries.back().hold.claim.is_one_of_several = need == Need::all && claims.size() > 1;
  }
}

std::optional<Refusal> LockSet::acquire(const Waiter& waiter) {
  m_entries.append_range(std::exchange(m_passed_over, {}));
  m_waiter = waiter;
  m_strategys_limit = waiter.until;
  const std::unique_ptr<WaitListener, void (*)(WaitListener*)> end_display(
      &m_waiter.on_wait, [](WaitListener* listener) { *listener = nullptr; });
  try {
    Instant slow_until = k_never;
    // Taking a lock again renews it, or waits for it anew if it has lapsed meanwhile.
    while (true) {
      if (auto refusal = m_need == Need::all ? take_all() : take_any()) {
        withdraw(entries(), time_left());
        return refusal;
      }
      if (!settle()) {
        if (is_fresh()) {
          m_passed_over.assign_range(std::span(m_entries).subspan(needed().size()));
          m_entries.resize(needed().size());
          return std::nullopt;
        }
        if (now() >= std::max(slow_until, m_waiter.until)) {
          throw too_slow();
        }
        slow_until = std::min(slow_until, now() + m_timeout);
      }
    }
  } catch (const Interrupted&) {
    withdraw(entries(), std::min<Duration>(time_left(), 1s));
    throw;
  } catch (...) {
    withdraw(entries(), std::min(time_left(), time_to_withdraw()));
    throw;
  }
}

// Waits without limit for one lock only, holding no other, so no order of names can deadlock. If
// the others have been taken meanwhile, steady traffic would starve the set, so it then stands in
// all their queues, and keeps what it gets, for a few times as long as a turn has taken to come.
std::optional<Refusal> LockSet::take_all() {
  Entries all = entries();
  for (Entry* entry : all) {
    entry->due = Instant::min();
  }
  std::ranges::sort(all, {}, [](const Entry* entry) -> auto& { return entry->hold.claim.key; });
  Duration patience = 0ms;
  Duration last_wait = 0ms;
  // A run that is not needed must learn so before it waits for any other name.
  Entry* refused = m_entries.front().hold.claim.tick ? take({&m_entries.front()}, now()) : nullptr;
  refused = refused != nullptr ? refused : take(all, now());
  while (refused != nullptr && refused->in_store) {
    Entries others = all;
    std::erase(others, refused);
    give_back(others);
    const Instant start = now();
    if (refused = take({refused}, k_never); refused == nullptr) {
      patience = std::clamp(patience * 2 + 10ms, 4 * last_wait, k_longest_duration);
      last_wait = std::min(time_since(start), k_longest_duration / 4);
      refused = take(all, now() + jittered(patience));
    }
  }
  return refused != nullptr ? std::optional(refusal_of(*refused)) : std::nullopt;
}

// Stands in every member's queue. Leaving the others wakes whoever is next there, so a member that
// came free for this run too does not idle.
std::optional<Refusal> LockSet::take_any() {
  const Entries pool = entries();
  const auto is_stale = [this](const Entry* entry) { return time_to_staleness(*entry) <= 0ms; };
  for (Entry* entry : pool) {
    entry->due = Instant::min();
  }
  // Also without a wait, since giving up on one member would count as a busy run there.
  Entry* taken = first_free(pool, IfBusy::queue);
  while (taken == nullptr && now() < m_waiter.until && !std::ranges::all_of(pool, is_stale)) {
    await_change(pool, m_waiter.until);
    taken = first_free(pool, IfBusy::queue);
  }
  if (taken = taken != nullptr ? taken : first_free(pool, IfBusy::give_up); taken == nullptr) {
    Refusal refusal = refusal_of(*pool.front());
    refusal.is_stale = std::ranges::all_of(pool, is_stale);
    for (const Entry* entry : std::span(pool).subspan(1)) {
      refusal.others.push_back(refusal_of(*entry));
    }
    return refusal;
  }
  Entries others = pool;
  std::erase(others, taken);
  give_back(others);
  std::rotate(m_entries.begin(), m_entries.begin() + (taken - m_entries.data()), m_entries.end());
  return std::nullopt;
}

LockSet::Entry* LockSet::first_free(const Entries& pool, IfBusy choice) {
  const auto free = std::ranges::find_if(pool, [&](Entry* entry) {
    return (choice == IfBusy::give_up || now() >= entry->due) && attempt(*entry, choice) &&
           !entry->busy;
  });
  return free != pool.end() ? *free : nullptr;
}

Refusal LockSet::refusal_of(const Entry& entry) const {
  return {entry.hold.claim.key, entry.busy, time_to_staleness(entry) <= 0ms};
}

// Returns an entry that is not held, if there is one. Unless the waiter's own time is up, that one
// is still in the queue.
LockSet::Entry* LockSet::take(const Entries& entries, Instant until) {
  while (true) {
    Entries wanted;
    for (Entry* entry : entries) {
      if ((now() >= entry->due && !attempt(*entry)) || (entry->busy && now() >= until)) {
        return entry;
      }
      wanted.push_back(entry);
      // Another set may be waiting for a later name, so behind one the names go in order.
      if (entry->busy && entry->busy->holder && entry->busy->holder->is_one_of_several) {
        give_back({entries.begin() + std::ssize(wanted), entries.end()});
        break;
      }
    }
    if (std::ranges::none_of(wanted, [](const Entry* entry) { return entry->busy.has_value(); })) {
      return nullptr;
    }
    await_change(wanted, std::min(until, m_waiter.until));
  }
}

// It does not go on after a failure, because some stores keep a lock for as long as its holder
// lives.
void LockSet::give_back(const Entries& entries) {
  for (Retries retries; const auto failure = withdraw(entries, time_left());) {
    retries.pause_or_throw(*failure,
                           {failure->is_outage() ? m_waiter.until : now(), m_waiter.interrupter});
  }
}

void LockSet::await_change(const Entries& entries, Instant until) {
  Deadline deadline{until, m_waiter.interrupter};
  std::vector<Claim> missing;
  for (const Entry* entry : entries) {
    deadline = deadline.no_later_than(entry->due);
    if (entry->busy) {
      if (missing.empty() && m_waiter.on_wait) {
        deadline = deadline.within(m_waiter.on_wait(entry->hold.claim, *entry->busy));
      }
      missing.push_back(entry->hold.claim);
    }
  }
  const Strings keys = m_backend.await_change(missing, deadline);
  // A run that was suspended past its limit still gets its last attempt.
  m_waiter.until = std::max(m_waiter.until, now());
  for (Entry* entry : entries) {
    entry->has_waited = !entry->busy;
    if (entry->busy && (keys.empty() || std::ranges::contains(keys, entry->hold.claim.key))) {
      entry->due = now();
    }
  }
}

// Returns whether it had to wait.
bool LockSet::settle() {
  Duration longest = 0ms;
  for (Entry& entry : needed()) {
    if (std::exchange(entry.settled_token, entry.hold.grant.token) != entry.hold.grant.token) {
      longest = std::max(longest, entry.hold.grant.settle);
    }
  }
  if (longest == 0ms) {
    return false;
  }
  const std::string need = cat("a possible earlier holder ", format_duration(longest), " to stop");
  if (now() + longest >= last_moment()) {
    throw is_fresh() ? Error(Fault::transient,
                             cat("no time is left to give ", need, "; raise --connect-timeout"))
                     : too_slow();
  }
  log::detail("giving " + need);
  os::sleep_until({now() + longest, m_waiter.interrupter});
  return true;
}

// For an answer to come, so that there is still time to withdraw.
Instant LockSet::last_moment() const {
  return m_waiter.until == k_never ? k_never : m_waiter.until + m_timeout - time_to_withdraw();
}

Duration LockSet::time_left() const {
  return std::min(time_until(m_waiter.until), 0ms) + m_timeout;
}

Duration LockSet::time_to_withdraw() const {
  Duration sum = m_timeout / 10;
  for (const Entry& entry : m_entries) {
    sum += entry.in_store ? entry.round_trip : 0ms;
  }
  return sum;
}

Error LockSet::too_slow() const {
  const Lease& lease = m_entries.front().hold.lease;
  Duration round{};
  for (const Entry& entry : m_entries) {
    round += entry.round_trip;
  }
  return {Fault::transient,
          lease.length > 0ms && lease.sent + round >= lease.start_by()
              ? cat("the store answers too slowly for a lease of ", format_duration(lease.length),
                    "; choose a longer --lease")
              : cat("the store answers too slowly to take ",
                    m_entries.size() > 1 ? cat(m_entries.size(), " locks") : "the lock",
                    " in time; raise --connect-timeout")};
}

// A pool has the member that it took first.
std::span<LockSet::Entry> LockSet::needed() {
  return std::span(m_entries).first(m_need == Need::all ? m_entries.size() : 1);
}

bool LockSet::is_fresh() {
  return std::ranges::all_of(needed(), &Entry::is_fresh);
}

LockSet::Entries LockSet::entries() {
  Entries all;
  for (Entry& entry : m_entries) {
    all.push_back(&entry);
  }
  return all;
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

std::optional<Error> LockSet::withdraw(const Entries& entries, Duration patience) {
  std::optional<Error> failure;
  const Instant until = now() + patience;
  for (Entry* entry : entries) {
    try {
      if (entry->in_store) {
        entry->busy.reset();
        entry->due = Instant::min();
        release(*entry, {.outcome = Outcome::cancelled}, time_until(until));
      }
    } catch (const Error& error) {
      log::detail(cat("could not withdraw: ", error.what()));
      failure = error;
    }
  }
  return failure;
}

} // namespace dlock
