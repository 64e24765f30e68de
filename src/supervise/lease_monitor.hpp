#pragma once

#include "lock/watchdog.hpp"
#include "os/signals.hpp"
#include "supervise/plan.hpp"

namespace dlock {

// A job shorter than this pays for no renewal thread and no tidying.
constexpr Duration k_short_job = 10ms;

// Keeps holds alive while a job runs, and says when the job must be stopped. It never blocks on
// the network.
class LeaseMonitor {
public:
  // From now on, this process wakes itself if it is stopped.
  LeaseMonitor(Plan& plan, std::vector<Hold> holds);

  // Takes in the news and the time.
  Force update();

  // Sleeps until one of `watched` is ready, `until` has come, or update() is due.
  void sleep(std::vector<pollfd> watched, Instant until);

  void front_died() { m_policy.front_died(now()); }

  // For a job that has ended, but whose leftovers keep the lock. To be repeated as they change.
  void name_leftovers(const std::string& processes);
  void record(const ReleaseReport& report);
  bool has_recorded() const { return m_news.has_recorded; }

  Cause cause() const { return m_policy.cause(); }

  // The line that says why the job was not left to finish. `fate` is a clause on what became of it.
  std::string explanation(std::string_view fate) const;

  // Hands the backend back. Returns when the lease ends, as far as is known.
  Instant finish();

private:
  void start_watchdog();
  void wake_at(Instant instant);

  Plan& m_plan;
  std::vector<Hold> m_holds;
  Watchdog::News m_news{.lease = first_to_end(m_holds)};
  StopPolicy m_policy;
  Instant m_watchdog_due = m_holds.empty() ? k_never : now() + k_short_job;
  Instant m_updated = now();
  os::WakeUpTimer m_timer;
  os::WakeUpTimer m_spare_timer;
  os::WakeUpTimer m_kill_timer;
  std::optional<Watchdog> m_watchdog;
};

} // namespace dlock
