#pragma once

#include "lock/lock_set.hpp"
#include "supervise/front_link.hpp"
#include "supervise/plan.hpp"
#include "supervise/vigil.hpp"

namespace dlock {

// A guardian's dealings with its locks, from the first attempt to the release.
class Tenure {
public:
  Tenure(Plan& plan, FrontLink& front);
  Tenure(const Tenure&) = delete;
  Tenure& operator=(const Tenure&) = delete;
  // Gives back locks under which no job was started.
  ~Tenure();

  // Returns nothing once the locks are held and the guardian has left the caller's session.
  // Otherwise the verdict, which is Ending::fallback if that is to run. `prepare` is called before
  // each sleep and once more before leaving.
  std::optional<Verdict> begin(const std::function<void()>& prepare);

  std::vector<Hold> holds() const { return m_locks.holds(); }
  Duration waited() const { return m_waited; }

  // Leaves the locks to their lease, or to another process.
  void abandon() { m_unused = false; }

  // NAME=VALUE for the job; a bare NAME is to be unset.
  Strings variables() const;

  // The verdict for a job that ended so, as long as the locks are still held.
  Verdict judge(int wait_status, const Vigil& vigil) const;

  // Releases, and corrects the verdict by what that reveals. The job must be gone.
  Verdict end(Verdict verdict, Vigil& vigil, bool tree_killed);

private:
  std::optional<Refusal> acquire(const std::function<void()>& prepare);
  Verdict refuse(const Refusal& refusal) const;

  Plan& m_plan;
  FrontLink& m_front;
  LockSet m_locks;
  Instant m_arrived = now();
  Duration m_waited{};
  bool m_unused = false;
};

} // namespace dlock
