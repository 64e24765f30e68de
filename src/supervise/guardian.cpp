#include "supervise/guardian.hpp"

#include "os/command.hpp"
#include "supervise/job_watch.hpp"
#include "supervise/lock_session.hpp"

#include <unistd.h>

#include <cerrno>

namespace dlock {

namespace {

std::string explain_exec_error(const std::string& program, int problem) {
  const bool is_path = program.find('/') != std::string::npos;
  std::string reason = errno_text(problem);
  if (problem == ENOENT && !is_path) {
    reason = "not found in PATH; give its full path, or use -c for shell text";
  } else if (problem == ENOENT && access(program.c_str(), F_OK) == 0) {
    reason = "its interpreter is missing; check the #! line, and that it does not end in CR LF";
  } else if (problem == EACCES) {
    reason += "; it must be a file with execute permission";
  }
  return cat("cannot run ", quote(program), ": ", reason);
}

class Guardian {
public:
  Guardian(Plan& plan, FrontLink& front) : m_plan(plan), m_front(front), m_session(plan, front) {}

  RunResult run() {
    os::adopt_orphans();
    // The child is made while we wait anyway, so that starting the job costs only the exec.
    const auto prepare = [this] {
      if (!m_command) {
        m_command.emplace(m_plan.command, m_front.inherited());
      }
    };
    if (m_plan.wait != 0ms) {
      m_front.when_idle(prepare);
    }
    const auto refusal = m_session.begin(prepare);
    if (!refusal) {
      return run_locked();
    }
    return refusal->facts.outcome == Outcome::fallback ? run_fallback() : *refusal;
  }

private:
  RunResult run_locked() {
    LeaseMonitor monitor(m_plan, m_session.holds());
    m_command->start(m_session.variables(),
                     first_to_end(m_session.holds()).terminate_at(m_plan.rules.grace));
    const RunResult result = watch(monitor, m_plan.command);
    return m_session.end(result, monitor, m_tree_killed);
  }

  RunResult run_fallback() {
    m_command.emplace(m_plan.fallback, m_front.inherited());
    m_plan.rules.leftovers = Leftovers::release;
    m_front.detach();
    LeaseMonitor monitor(m_plan, {});
    m_command->start({}, k_never);
    RunResult result = watch(monitor, m_plan.fallback);
    if (result.facts.outcome == Outcome::ran || result.facts.outcome == Outcome::failed) {
      result.facts.outcome = Outcome::fallback;
    }
    return result;
  }

  // An exception here would release the lock over a running job, so the guardian dies instead and
  // leaves the front to clean up.
  RunResult watch(LeaseMonitor& monitor,
                  const Strings& words) noexcept { // NOLINT(bugprone-exception-escape)
    const auto on_lingering = [&](int wait_status, const std::string& leftovers) {
      RunResult result = m_session.judge(wait_status, monitor);
      result.facts.guardian_stays = true;
      result.message = leftovers_notice(leftovers);
      if (!m_front.deliver(result)) {
        m_plan.record(result);
      }
    };
    JobWatch job(m_command->pid(), m_callers_group, m_plan.rules, monitor, m_front, on_lingering);
    RunResult result = m_session.judge(job.run(), monitor);
    m_tree_killed = job.killed_tree();
    if (const int problem = m_command->exec_error(); problem != 0) {
      result.facts.outcome = Outcome::error;
      result.facts.exec_error = problem;
      result.message = explain_exec_error(words.front(), problem);
    }
    return result;
  }

  Plan& m_plan;
  FrontLink& m_front;
  LockSession m_session;
  pid_t m_callers_group = getpgrp();
  std::optional<os::Command> m_command;
  bool m_tree_killed = false;
};

} // namespace

RunResult guard_command(Plan& plan, FrontLink& front) try {
  return Guardian(plan, front).run();
} catch (const Interrupted&) {
  return RunResult::interruption(front.interruption());
}

} // namespace dlock
