#pragma once

#include "supervise/deputy.hpp"
#include "supervise/front_link.hpp"
#include "supervise/job_tree.hpp"
#include "supervise/lease_monitor.hpp"

namespace dlock {

// The guardian's main loop for a command that it started: forwards signals, applies the force that
// the monitor asks for, and deals with leftovers.
class JobWatch {
public:
  // `on_lingering` is told, once, of leftovers that keep the lock after the command has ended.
  JobWatch(pid_t command, pid_t callers_group, const Rules& rules, LeaseMonitor& monitor,
           FrontLink& front,
           std::function<void(int wait_status, const std::string& leftovers)> on_lingering);

  // Returns the command's wait status once nothing is left that needs the lock.
  int run();

  bool killed_tree() const { return m_applied == Force::kill; }

private:
  void take_signals();
  void note_signal(int number);
  void apply(Force force);
  bool leftovers_are_done(int wait_status);
  bool stop_leftovers(JobTree::Scope scope);
  bool hold_for_leftovers(int wait_status);
  void appoint_deputy();
  void let_go_of_descriptors();
  void look_again_in(Duration span) { m_next_look = std::min(m_next_look, now() + span); }

  pid_t m_command;
  pid_t m_callers_group;
  Rules m_rules;
  LeaseMonitor& m_monitor;
  FrontLink& m_front;
  std::function<void(int, const std::string&)> m_on_lingering;

  JobTree m_tree;
  Instant m_started = now();
  Instant m_next_look = k_never;
  Force m_applied = Force::none;
  Instant m_applied_at;
  std::optional<Instant> m_command_ended;
  std::optional<Instant> m_leftovers_terminated;
  std::string m_leftovers; // not empty once the guardian lingers for them
  std::optional<Deputy> m_deputy;
  bool m_asked_to_end = false;
  bool m_holds_descriptors = true;
  bool m_reported_survivors = false;
};

} // namespace dlock
