#pragma once

#include "lock/watchdog.hpp"
#include "os/signals.hpp"
#include "supervise/plan.hpp"

namespace dlock {

// Keeps holds alive while a job runs, and says when the job must be stopped. It never blocks on
// the network.
class LeaseMonitor {
public:
  LeaseMonitor(Plan& plan, std::vector<Hold> holds);

  // Takes in the news and the time.
  Force update();

  // Sleeps until one of `watched` is ready, `until` has come, or update() is due.
  void sleep(std::vector<pollfd> watched, Instant until);

  // Starts renewing now, instead of once the job has outlived a moment.
  void start();
  void annotate(const std::string& note);
  void front_died() { m_policy.front_died(now()); }

  Cause cause() const { return m_policy.cause(); }

  // Hands the backend back. Returns when the lease ends, as far as is known.
  Instant finish();

  // The line that says why the job was stopped.
  std::string explanation() const;

private:
  void wake_at(Instant instant);

  Plan& m_plan;
  std::vector<Hold> m_holds;
  Instant m_started = now();
  StopPolicy m_policy;
  Watchdog::News m_news;
  os::WakeUpTimer m_timer;
  os::WakeUpTimer m_spare_timer;
  os::WakeUpTimer m_kill_timer;
  std::optional<Watchdog> m_watchdog;
};

} // namespace dlock
