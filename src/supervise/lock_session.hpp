#pragma once

#include "supervise/front_link.hpp"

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
  // Otherwise the result, which is Outcome::fallback if that is to run.
  std::optional<RunResult> acquire(const std::function<void()>& before_detaching = [] {});

  // None unless they are held.
  std::vector<Hold> holds() const { return m_is_held ? m_locks.holds() : std::vector<Hold>(); }

  // With the tokens and the times so far.
  RunResult result(Outcome outcome) const;

  // Leaves the locks to their lease, or to another process.
  void abandon() { m_is_held = false; }

  // Releases, and corrects the result by what that reveals. The job must be gone.
  RunResult release(RunResult result, const ReleaseReport& report, Instant expiry);

private:
  // Returns whether enough of the lease is left.
  bool prepare_to_start(const std::function<void()>& before_detaching);
  RunResult refuse(const Refusal& refusal) const;

  Plan& m_plan;
  FrontLink& m_front;
  LockSet m_locks;
  Instant m_arrived = now();
  Duration m_waited{};
  bool m_is_held = false;
};

} // namespace dlock
