#include "supervise/watch_loop.hpp"

#include "base/log.hpp"

#include <utility>

namespace dlock {

namespace {

using Action = Order::Action;

Outcome outcome_of(Cause cause, Outcome own) {
  switch (cause) {
  case Cause::revoked:
  case Cause::lock_lost:
  case Cause::lease_ending:
    return Outcome::lost;
  case Cause::max_runtime:
    return Outcome::timed_out;
  case Cause::front_died:
    return Outcome::killed;
  case Cause::none:
    break;
  }
  return own;
}

} // namespace

WatchLoop::WatchLoop(Plan& plan, FrontLink& front, LockSession& session, ProcessTree& tree)
    : m_plan(plan), m_front(front), m_session(session), m_tree(tree),
      m_monitor(plan, session.holds()), m_leftovers(plan.rules) {}

// Unwinding would release the lock over a running job, so at worst the guardian dies, and the front
// cleans up.
RunResult WatchLoop::run(Job& job) noexcept { // NOLINT(bugprone-exception-escape)
  RunResult result;
  try {
    while (!step(job)) {
    }
    result = judge(cat(job.subject(), has_stopped_job() ? " was stopped" : " ran on without it"));
  } catch (const std::exception& error) {
    job.before_stopping();
    kill_and_wait(m_tree);
    m_force = Force::kill;
    result = m_session.result(Outcome::killed);
    result.message = cat("dlock failed (", error.what(), "), so ", job.subject(), " was stopped");
  }
  const Instant expiry = m_monitor.finish();
  return m_session.release(result, report_of(result), expiry);
}

// Returns whether nothing is left that needs the lock.
bool WatchLoop::step(Job& job) {
  std::vector<pollfd> events = job.events();
  events.push_back({m_census.first_end.get(), POLLIN, 0});
  m_monitor.sleep(std::move(events), std::min({m_next_look, m_order.until, m_state.next_look}));
  m_state = job.look();
  if (m_state.end && m_state.left_nothing) {
    return true;
  }
  if (carry_out(decide(), job) && (m_state.end || !job.has_status())) {
    return true;
  }
  if (m_order.action == Action::hold) {
    hold_for_leftovers(job);
  } else if (m_order.action == Action::await && m_order.until == k_never) {
    m_monitor.name_leftovers(m_census.summary());
  } else if (m_state.awaits_result && has_stopped_job()) {
    tell_early("");
  }
  return false;
}

Order WatchLoop::decide() {
  if (m_state.is_abandoned) {
    m_monitor.front_died();
  }
  m_force = m_monitor.update();
  if (m_force != Force::none) {
    return {m_force == Force::kill ? Action::kill : Action::terminate};
  }
  return m_state.end ? m_leftovers.decide(*m_state.end, m_monitor.cause() == Cause::none, now())
                     : Order();
}

// Returns whether the order has no process left to apply to.
bool WatchLoop::carry_out(const Order& order, Job& job) {
  if (order.action == Action::let_run || order.action == Action::let_go) {
    return order.action == Action::let_go;
  }
  if (std::exchange(m_order, order) != order) {
    m_backoff.emplace();
    m_has_signalled = false;
    if (order.action == Action::terminate || order.action == Action::kill) {
      job.before_stopping();
      log::detail(order.action == Action::kill ? "killing the job" : "terminating the job");
    }
  }
  m_census = {};
  if (order.action == Action::kill) {
    m_census = m_tree.kill(order.scope);
    if (m_census.processes.empty() && !m_census.is_complete) {
      job.kill_blindly();
    }
  } else if (order.action == Action::terminate && !m_has_signalled) {
    m_census =
        m_tree.terminate(order.scope, m_plan.rules.stop_signal, [&](const os::Process& process) {
          return !has_stopped_job() && job.has_had_signal(process);
        });
    m_has_signalled = !m_census.processes.empty();
  } else {
    m_census = m_tree.census(order.scope);
  }
  if (order.action == Action::kill && !m_census.is_empty()) {
    m_backoff->complain_if_overdue(m_census);
  }
  m_next_look = m_backoff->next_look(m_census);
  return m_census.is_empty();
}

// The result is in the store before the caller has it, since a container may end with the caller.
void WatchLoop::hold_for_leftovers(Job& job) {
  m_monitor.name_leftovers(m_census.summary());
  m_monitor.record(report_of(judge("")));
  m_tell_by = std::min(m_tell_by, now() + m_plan.timeout);
  if (m_has_told) {
    return;
  }
  m_next_look = std::min(m_next_look, m_tell_by > now() ? m_tell_by : k_never);
  if (m_monitor.has_recorded() || now() >= m_tell_by) {
    job.before_lingering();
    tell_early(cat("the lock stays held for what the job left running: ", m_census.summary(),
                   "; see --leftovers",
                   m_monitor.has_recorded() ? "" : "; the store has yet to take the job's result"));
  }
}

void WatchLoop::tell_early(std::string message) {
  if (!m_has_told) {
    RunResult result = judge("the job is being stopped");
    result.is_recorded = m_monitor.has_recorded();
    result.guardian_stays = true;
    result.message = message.empty() ? result.message : std::move(message);
    m_has_told = m_front.deliver(result);
  }
}

RunResult WatchLoop::judge(std::string_view fate) const {
  const JobEnd end = m_state.end.value_or(JobEnd());
  const bool never_ran = end.outcome == Outcome::error || end.outcome == Outcome::cancelled;
  RunResult result =
      m_session.result(never_ran ? end.outcome : outcome_of(m_monitor.cause(), end.outcome));
  result.wait_status = end.wait_status;
  result.exec_error = end.exec_error;
  result.message = never_ran ? "" : m_monitor.explanation(fate);
  return result;
}

ReleaseReport WatchLoop::report_of(const RunResult& result) const {
  return {result.outcome,
          shell_status(result.wait_status.value_or(0)),
          result.waited,
          m_force == Force::kill,
          m_monitor.has_recorded(),
          m_state.end && m_state.end->was_asked};
}

} // namespace dlock
