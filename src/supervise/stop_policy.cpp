#include "supervise/stop_policy.hpp"

namespace dlock {

StopPolicy::StopPolicy(const Rules& rules, Instant started, std::optional<Lease> lease)
    : m_rules(rules), m_lease(lease),
      m_runtime_end(rules.max_runtime ? started + *rules.max_runtime : k_never) {}

void StopPolicy::lock_lost(Instant time) {
  m_is_lost = true;
  // A revoked job has its grace only under the lease.
  switch (m_is_revoked ? OnLost::kill : m_rules.on_lost) {
  case OnLost::kill:
    return stop(Cause::lock_lost, time, time);
  case OnLost::term:
    return stop(Cause::lock_lost, time, time + m_rules.grace);
  case OnLost::carry_on:
    return stop(Cause::lock_lost, k_never, k_never);
  }
}

void StopPolicy::revoked(Instant time, bool skips_grace) {
  m_is_revoked = true;
  stop(Cause::revoked, time, skips_grace || m_is_lost ? time : time + m_rules.grace);
}

void StopPolicy::front_died(Instant time) {
  stop(Cause::front_died, time, time);
}

Force StopPolicy::advance(Instant time) {
  if (time >= m_runtime_end) {
    stop(Cause::max_runtime, time, time + m_rules.grace);
    m_runtime_end = k_never;
  }
  if (m_lease && time >= m_lease->terminate_at(m_rules.grace)) {
    stop(Cause::lease_ending, time, m_lease->kill_at());
  }
  return time >= m_kill_at ? Force::kill : time >= m_terminate_at ? Force::terminate : Force::none;
}

Instant StopPolicy::next_change(Instant time) const {
  const auto if_ahead = [time](Instant instant) { return instant > time ? instant : k_never; };
  return std::min({m_runtime_end, if_ahead(m_kill_at),
                   m_lease ? if_ahead(m_lease->terminate_at(m_rules.grace)) : k_never});
}

void StopPolicy::stop(Cause cause, Instant terminate_at, Instant kill_at) {
  m_cause = std::max(m_cause, cause);
  m_terminate_at = std::min(m_terminate_at, terminate_at);
  m_kill_at = std::min(m_kill_at, kill_at);
}

} // namespace dlock
