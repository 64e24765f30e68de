#include "supervise/guardian.hpp"

#include "os/command.hpp"
#include "supervise/job_watch.hpp"
#include "supervise/tenure.hpp"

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
  Guardian(Plan& plan, FrontLink& front) : m_plan(plan), m_front(front), m_tenure(plan, front) {}

  Verdict run() {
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
    const auto refusal = m_tenure.begin(prepare);
    if (!refusal) {
      return run_locked();
    }
    return refusal->facts.ending == Ending::fallback ? run_fallback() : *refusal;
  }

private:
  Verdict run_locked() {
    Vigil vigil(m_plan, m_tenure.holds());
    m_command->start(m_tenure.variables(),
                     first_to_end(m_tenure.holds()).terminate_at(m_plan.rules.grace));
    const Verdict verdict = watch(vigil, m_plan.command);
    return m_tenure.end(verdict, vigil, m_tree_killed);
  }

  Verdict run_fallback() {
    m_command.emplace(m_plan.fallback, m_front.inherited());
    m_plan.rules.leftovers = Leftovers::release;
    m_front.detach();
    Vigil vigil(m_plan, {});
    m_command->start({}, k_never);
    Verdict verdict = watch(vigil, m_plan.fallback);
    if (verdict.facts.ending == Ending::ran || verdict.facts.ending == Ending::failed) {
      verdict.facts.ending = Ending::fallback;
    }
    return verdict;
  }

  // An exception here would release the lock over a running job, so the guardian dies instead and
  // leaves the front to clean up.
  Verdict watch(Vigil& vigil, const Strings& words) noexcept { // NOLINT(bugprone-exception-escape)
    const auto on_lingering = [&](int wait_status, const std::string& leftovers) {
      Verdict verdict = m_tenure.judge(wait_status, vigil);
      verdict.facts.guardian_stays = true;
      verdict.message = leftovers_notice(leftovers);
      if (!m_front.deliver(verdict)) {
        m_plan.record(verdict);
      }
    };
    JobWatch job(m_command->pid(), m_callers_group, m_plan.rules, vigil, m_front, on_lingering);
    Verdict verdict = m_tenure.judge(job.run(), vigil);
    m_tree_killed = job.killed_tree();
    if (const int problem = m_command->exec_error(); problem != 0) {
      verdict.facts.ending = Ending::error;
      verdict.facts.exec_error = problem;
      verdict.message = explain_exec_error(words.front(), problem);
    }
    return verdict;
  }

  Plan& m_plan;
  FrontLink& m_front;
  Tenure m_tenure;
  pid_t m_callers_group = getpgrp();
  std::optional<os::Command> m_command;
  bool m_tree_killed = false;
};

} // namespace

Verdict guard_command(Plan& plan, FrontLink& front) try {
  return Guardian(plan, front).run();
} catch (const Interrupted&) {
  return Verdict::interruption(front.interruption());
}

} // namespace dlock
