#include "supervise/lease_monitor.hpp"

#include "base/log.hpp"

namespace dlock {

namespace {

constexpr Duration k_spare_delay = 20ms;
constexpr Duration k_longest_sleep = 1s;

std::string describe_loss(const std::string& key) {
  return cat("lock ", quote(key), " was lost: it is gone from the store");
}

} // namespace

LeaseMonitor::LeaseMonitor(Plan& plan, std::vector<Hold> holds)
    : m_plan(plan), m_holds(std::move(holds)), m_policy(plan.rules, now(), m_news.lease) {
  log::stop_blocking();
  wake_at(now() + k_short_job);
}

Force LeaseMonitor::update() {
  if (now() >= m_watchdog_due) {
    start_watchdog();
  }
  const bool was_lost = !m_news.lost_key.empty();
  if (m_watchdog) {
    m_news = m_watchdog->read_news();
  }
  m_updated = now();
  m_policy.renewed(m_news.lease);
  if (!m_news.revoked_key.empty()) {
    m_policy.revoked(m_updated, m_news.revocation.skips_grace);
  }
  if (!m_news.lost_key.empty()) {
    m_policy.lock_lost(m_updated);
  }
  const Force force = m_policy.advance(m_updated);
  if (!was_lost && !m_news.lost_key.empty() && force == Force::none) {
    log::warning(describe_loss(m_news.lost_key) +
                 "; the job goes on without it (--on-lost continue)");
  }
  return force;
}

void LeaseMonitor::sleep(std::vector<pollfd> watched, Instant until) {
  until = std::min({until, m_policy.next_change(m_updated), m_watchdog_due});
  if (m_watchdog) {
    watched.push_back({m_watchdog->news_fd(), POLLIN, 0});
  }
  // The timer is also what wakes a stopped guardian, in time to renew or to hear of a loss.
  const Duration longest =
      m_news.lease ? std::min(m_news.lease->length / 6, k_longest_sleep) : k_longest_sleep;
  until = std::min(until, now() + longest + 1ms);
  // Its signal ends the sleep. Unlike poll's time-out, it counts time spent suspended.
  wake_at(until);
  os::wait_for_any(watched, {until});
}

// One stop can disable a timer that has just fired, but not those that are still to fire.
void LeaseMonitor::wake_at(Instant instant) {
  m_timer.set(instant);
  m_spare_timer.set(instant + k_spare_delay);
  m_kill_timer.set(m_policy.kill_deadline() > now() ? m_policy.kill_deadline() : k_never);
}

void LeaseMonitor::start_watchdog() try {
  os::prepare_to_let_go_of_caller();
  m_watchdog.emplace(*m_plan.backend, m_holds, m_plan.rules.renews, m_plan.timeout);
  m_watchdog_due = k_never;
} catch (const std::exception& error) {
  // Out of threads or descriptors: the lease stands, and is enforced unless a later try succeeds.
  m_news.trouble = error.what();
  m_watchdog_due = now() + 10 * k_short_job;
}

void LeaseMonitor::name_leftovers(const std::string& processes) {
  if (m_watchdog) {
    m_watchdog->annotate(processes);
  }
}

void LeaseMonitor::record(const ReleaseReport& report) {
  if (m_watchdog) {
    m_watchdog->record(report);
  }
}

Instant LeaseMonitor::finish() {
  for (os::WakeUpTimer* timer : {&m_timer, &m_spare_timer, &m_kill_timer}) {
    timer->set(k_never);
  }
  m_watchdog.reset();
  return m_news.lease ? m_news.lease->expiry() : now() + m_plan.timeout;
}

std::string LeaseMonitor::explanation(std::string_view fate) const {
  const std::string key = quote(m_plan.claims.front().key);
  switch (cause()) {
  case Cause::revoked:
    return cat("lock ", quote(m_news.revoked_key), " was revoked by ", describe(m_news.revocation),
               "; ", fate);
  case Cause::lock_lost:
    return cat(describe_loss(m_news.lost_key), "; ", fate);
  case Cause::lease_ending:
    if (!m_plan.rules.renews && m_news.trouble.empty()) {
      return cat("the fixed lease on ", key, " ran out, so ", fate,
                 "; raise --lease, or drop --no-renew");
    }
    if (m_holds.front().grant.offered_at && m_news.lease == m_holds.front().lease) {
      return cat("lock ", key, " was handed over just as the store stopped answering, so ", fate,
                 "; a --lease over ", format_duration(Claim().lease), " avoids hand-overs");
    }
    return cat("lock ", key, " could not be renewed in time, so ", fate,
               m_news.trouble.empty() ? "" : ": ", m_news.trouble);
  case Cause::max_runtime:
    return cat(fate, " after its --max-runtime of ",
               format_duration(m_plan.rules.max_runtime.value_or(0ms)));
  case Cause::front_died:
    return cat("dlock was killed, so ", fate);
  case Cause::none:
    break;
  }
  return "";
}

} // namespace dlock
