#include "supervise/lease_monitor.hpp"

#include "base/log.hpp"
#include "supervise/job_tree.hpp"

namespace dlock {

namespace {

constexpr Duration k_spare_delay = 20ms;

} // namespace

LeaseMonitor::LeaseMonitor(Plan& plan, std::vector<Hold> holds)
    : m_plan(plan), m_holds(std::move(holds)),
      m_policy(plan.rules, m_started,
               m_holds.empty() ? std::nullopt : std::optional(first_to_end(m_holds))),
      m_news{.lease = m_holds.empty() ? Lease() : first_to_end(m_holds)} {
  log::stop_blocking();
  wake_at(m_started + k_moment);
}

Force LeaseMonitor::update() {
  if (now() >= m_started + k_moment) {
    start();
  }
  if (m_watchdog) {
    const bool was_lost = !m_news.loss.empty();
    m_news = m_watchdog->read_news();
    m_policy.renewed(m_news.lease);
    if (!was_lost && !m_news.loss.empty()) {
      m_policy.lock_lost(now());
      if (m_plan.rules.on_lost == OnLost::carry_on) {
        log::warning(m_news.loss + "; the job goes on without it (--on-lost continue)");
      }
    }
  }
  return m_policy.advance(now());
}

void LeaseMonitor::sleep(std::vector<pollfd> watched, Instant until) {
  const Instant time = now();
  until = std::min(until, m_policy.next_change(time));
  if (m_watchdog) {
    watched.push_back({m_watchdog->news_fd(), POLLIN, 0});
    // The timer is also what wakes a stopped guardian, in time to renew or to hear of a loss.
    until = std::min(until, time + std::min<Duration>(m_news.lease.length / 6, 1s) + 1ms);
  } else if (!m_holds.empty()) {
    until = std::min(until, m_started + k_moment);
  }
  // The timer's signal ends the sleep. Unlike poll's time-out, it counts time spent suspended.
  wake_at(until);
  os::wait_for_any(watched, {});
}

// One stop can disable a timer that has just fired, but not those that are still to fire.
void LeaseMonitor::wake_at(Instant instant) {
  m_timer.set(instant);
  m_spare_timer.set(instant == k_never ? k_never : instant + k_spare_delay);
  m_kill_timer.set(m_policy.kill_deadline() > now() ? m_policy.kill_deadline() : k_never);
}

void LeaseMonitor::start() {
  if (m_watchdog || m_holds.empty()) {
    return;
  }
  try {
    m_watchdog.emplace(*m_plan.backend, m_holds, m_plan.rules.renews, m_plan.timeout);
  } catch (const std::exception& error) {
    // Out of threads or descriptors: the lease stands, and the next update tries again.
    m_news.trouble = error.what();
    m_started = now();
  }
}

void LeaseMonitor::annotate(const std::string& note) {
  start();
  if (m_watchdog) {
    m_watchdog->annotate(note);
  }
}

Instant LeaseMonitor::finish() {
  for (os::WakeUpTimer* timer : {&m_timer, &m_spare_timer, &m_kill_timer}) {
    timer->set(k_never);
  }
  m_watchdog.reset();
  return m_news.lease.expiry();
}

std::string LeaseMonitor::explanation() const {
  const std::string key = quote(m_plan.claims.front().key);
  switch (cause()) {
  case Cause::lock_lost:
    return m_news.loss + (m_plan.rules.on_lost == OnLost::carry_on ? "; the job ran on without it"
                                                                   : "; the job was stopped");
  case Cause::lease_ending:
    if (!m_plan.rules.renews && m_news.trouble.empty()) {
      return cat("the fixed lease on ", key,
                 " ran out, so the job was stopped; raise --lease, or "
                 "drop --no-renew");
    }
    return cat("lock ", key, " could not be renewed in time, so the job was stopped",
               m_news.trouble.empty() ? "" : ": ", m_news.trouble);
  case Cause::max_runtime:
    return cat("the job was stopped after its --max-runtime of ",
               format_duration(m_plan.rules.max_runtime.value_or(0ms)));
  case Cause::front_died:
    return "dlock was killed, so the job was stopped";
  case Cause::none:
    break;
  }
  return "";
}

} // namespace dlock
