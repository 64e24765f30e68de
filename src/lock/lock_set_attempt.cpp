// How a LockSet asks the store about one claim, and what it makes of the answer.

#include "base/log.hpp"
#include "lock/lock_set.hpp"
#include "lock/retry.hpp"

namespace dlock {

// One answer from the store. Returns whether the claim now holds or waits.
bool LockSet::attempt(Entry& entry, std::optional<IfBusy> choice) {
  m_backend.await_room(entry.hold.claim, {m_waiter.until, m_waiter.interrupter});
  const Instant start = now();
  const Duration patience = (m_timeout - m_timeout / 10) / 2;
  entry.in_store = true;
  for (Retries retries;;) {
    const bool was_stale = !choice && time_to_staleness(entry) <= 0ms;
    const IfBusy chosen = was_stale ? IfBusy::give_up : choice.value_or(if_busy(entry.hold.claim));
    const Deadline bound{last_moment(), m_waiter.interrupter};
    if (m_has_answered && now() + entry.round_trip >= bound.at) {
      throw too_slow();
    }
    try {
      date_start(bound.within(patience));
      entry.hold.lease.sent = now();
      take_answer(entry, m_backend.try_acquire(entry.hold.claim, chosen, bound.within(patience)),
                  chosen);
      // The stale holder that it gave up on may have gone since.
      if (!was_stale || !entry.busy || entry.busy->newer || time_to_staleness(entry) <= 0ms) {
        return entry.in_store;
      }
      entry.in_store = true;
    } catch (const Error& error) {
      // The store had less than its usual time, so its silence shows no outage.
      if (m_has_answered && error.is_outage() && bound.passed() && bound.at < start + patience) {
        throw too_slow();
      }
      m_is_reached = m_is_reached || error.fault() == Fault::not_ready;
      retries.pause_or_throw(error, bound.no_later_than(retry_limit(error, start)));
    }
  }
}

void LockSet::take_answer(Entry& entry, const Attempt& answer, IfBusy chosen) {
  Lease& lease = entry.hold.lease;
  m_is_reached = m_has_answered = true;
  entry.has_waited = false;
  const auto* grant = std::get_if<Grant>(&answer);
  // No request takes that long, unless the run was suspended in the middle of it.
  if ((grant == nullptr || !grant->offered_at) && time_since(lease.sent) <= m_timeout) {
    entry.round_trip = time_since(lease.sent);
  }
  const auto* busy = std::get_if<Busy>(&answer);
  entry.busy = busy != nullptr ? std::optional(*busy) : std::nullopt;
  if (grant != nullptr) {
    entry.hold.grant = *grant;
    lease = {grant->offered_at.value_or(lease.sent), grant->valid_for};
    entry.due = std::max(lease.renew_at(), now() + lease.length / 6);
  } else {
    // A pool waits on for its other members, so one that is stale is no reason to ask again.
    const Duration fresh_for = time_to_staleness(entry);
    entry.due = fresh_for > 0ms || m_need == Need::all ? now() + fresh_for : k_never;
    entry.in_store = busy != nullptr && stays_in_queue(chosen, *busy);
  }
  follow_tick(entry);
}

// As of the last answer. A holder that the claim itself displaces is on its way out.
Duration LockSet::time_to_staleness(const Entry& entry) const {
  if (!m_waiter.stale_after || !entry.busy) {
    return k_longest_duration;
  }
  const Busy& busy = *entry.busy;
  StoreTime since = busy.freeze ? busy.freeze->since : StoreTime::max();
  if (const auto& holder = busy.holder;
      holder && !holder->finished &&
      !(holder->revoked && entry.hold.claim.supersede == Supersede::running)) {
    since = std::min(since, holder->since.value_or(since));
  }
  return since == StoreTime::max() ? k_longest_duration : since + *m_waiter.stale_after - busy.time;
}

// Once, and by requests that change nothing, so that no lost or late one can change the order of
// two runs. Each answer can only make the run seem newer than it is, the first by the connecting.
void LockSet::date_start(const Deadline& deadline) {
  const Claim& claim = m_entries.front().hold.claim;
  if (claim.supersede == Supersede::no || claim.started != WallTime()) {
    return;
  }
  const auto estimate = [&] {
    const Duration age = time_since(m_created);
    return m_backend.inspect(claim.key, deadline).time - age;
  };
  const WallTime first = estimate();
  const WallTime started = std::min(first, estimate());
  for (Entry& entry : m_entries) {
    entry.hold.claim.started = started;
  }
  log::detail(cat("this run started at ", claim.started.time_since_epoch().count(),
                  " ms by the store's clock"));
}

IfBusy LockSet::if_busy(const Claim& claim) const {
  if (now() < m_waiter.until) {
    return IfBusy::queue;
  }
  return claim.tick && now() < claim.tick->ends ? IfBusy::stand_by : IfBusy::give_up;
}

// The strategy is for a lock that others have. For a run of its own tick, a run stands by.
void LockSet::follow_tick(const Entry& entry) {
  const std::optional<Tick>& tick = entry.hold.claim.tick;
  if (!tick) {
    return;
  }
  if (entry.busy && entry.busy->calls_for_standby()) {
    m_waiter.until =
        entry.busy->has_own_tick ? tick->ends : std::max(tick->ends, m_strategys_limit);
  } else if (m_waiter.until != m_strategys_limit) {
    m_waiter.until = m_strategys_limit = std::max(m_strategys_limit, now());
  }
}

Instant LockSet::retry_limit(const Error& error, Instant start) const {
  const Instant timeout = start + m_timeout - m_timeout / 10;
  if (!error.is_outage()) {
    // A new password seldom reaches the file and the server at the same moment.
    return m_has_answered && error.fault() == Fault::denied ? timeout : start;
  }
  if (m_is_reached) {
    return std::max(timeout, m_waiter.until);
  }
  // A request that went unanswered is always repeated, because it may have been granted.
  const bool is_patient = error.passes_soon() || m_waiter.first_contact > 0ms;
  return is_patient ? std::max(timeout, start + m_waiter.first_contact - m_timeout / 10) : start;
}

} // namespace dlock
