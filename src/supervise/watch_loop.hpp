#pragma once

#include "supervise/job.hpp"
#include "supervise/lease_monitor.hpp"
#include "supervise/lock_session.hpp"
#include "supervise/tree/backoff.hpp"

namespace dlock {

// The guardian's main loop. It applies what StopPolicy and LeftoverPolicy say to the job's tree,
// and never waits for the network, so nothing can delay a deadline.
class WatchLoop {
public:
  // Gets all that it needs, so make it before the job starts.
  WatchLoop(Plan& plan, FrontLink& front, LockSession& session, ProcessTree& tree);

  // Returns once nothing is left that needs the lock, and the lock has been released.
  RunResult run(Job& job) noexcept;

  bool has_stopped_job() const { return m_force != Force::none; }

private:
  bool step(Job& job);
  Order decide();
  bool carry_out(const Order& order, Job& job);
  void hold_for_leftovers(Job& job);
  void tell_early(std::string message);
  RunResult judge(std::string_view fate) const;
  ReleaseReport report_of(const RunResult& result) const;

  Plan& m_plan;
  FrontLink& m_front;
  LockSession& m_session;
  ProcessTree& m_tree;
  LeaseMonitor m_monitor;
  LeftoverPolicy m_leftovers;

  JobState m_state;
  Force m_force = Force::none;
  Order m_order;
  std::optional<Backoff> m_backoff; // of the present order
  bool m_has_signalled = false;     // likewise
  Census m_census;
  Instant m_next_look = k_never;
  Instant m_tell_by = k_never;
  bool m_has_told = false;
};

} // namespace dlock
