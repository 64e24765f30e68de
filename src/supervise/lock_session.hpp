#pragma once

#include "lock/lock_set.hpp"
#include "supervise/front_link.hpp"
#include "supervise/lease_monitor.hpp"
#include "supervise/plan.hpp"

namespace dlock {

// A guardian's dealings with its locks, from the first attempt to the release.
class LockSession {
public:
  LockSession(Plan& plan, FrontLink& front);
  LockSession(const LockSession&) = delete;
  LockSession& operator=(const LockSession&) = delete;
  // Gives back locks under which no job was started.
  ~LockSession();

  // Returns nothing once the locks are held and the guardian has left the caller's session.
  // Otherwise the result, which is Outcome::fallback if that is to run. `prepare` is called before
  // each sleep and once more before leaving.
  std::optional<RunResult> begin(const std::function<void()>& prepare);

  std::vector<Hold> holds() const { return m_locks.holds(); }
  Duration waited() const { return m_waited; }

  // Leaves the locks to their lease, or to another process.
  void abandon() { m_is_held = false; }

  // NAME=VALUE for the job; a bare NAME is to be unset.
  Strings variables() const;

  // The result for a job that ended so, as long as the locks are still held.
  RunResult judge(int wait_status, const LeaseMonitor& monitor) const;

  // Releases, and corrects the result by what that reveals. The job must be gone.
  RunResult end(RunResult result, LeaseMonitor& monitor, bool tree_killed);

private:
  std::optional<Refusal> acquire(const std::function<void()>& prepare);
  RunResult refuse(const Refusal& refusal) const;

  Plan& m_plan;
  FrontLink& m_front;
  LockSet m_locks;
  Instant m_arrived = now();
  Duration m_waited{};
  bool m_is_held = false;
};

} // namespace dlock
