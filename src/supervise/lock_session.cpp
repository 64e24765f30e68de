#include "supervise/lock_session.hpp"

#include "base/log.hpp"
#include "os/host.hpp"

namespace dlock {

namespace {

std::string describe_busy(const std::string& key, const Busy& busy) {
  if (!busy.holder) {
    return cat("lock ", quote(key), " is busy: it is promised to an earlier waiter");
  }
  return cat("lock ", quote(key), " is held by ", describe(*busy.holder, busy.time),
             busy.holders > 1 ? cat(", and by ", busy.holders - 1, " more") : "");
}

bool is_stale(const Busy& busy, std::optional<Duration> limit) {
  return limit && busy.holder && busy.holder->since && !busy.holder->finished &&
         busy.time - *busy.holder->since >= *limit;
}

Outcome ending_of(Cause cause, int wait_status) {
  switch (cause) {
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
  return wait_status == 0 ? Outcome::ran : Outcome::failed;
}

} // namespace

LockSession::LockSession(Plan& plan, FrontLink& front)
    : m_plan(plan), m_front(front), m_locks(*plan.backend, plan.claims, plan.timeout) {}

LockSession::~LockSession() {
  try {
    if (m_is_held) {
      m_locks.release({.outcome = Outcome::cancelled}, m_plan.timeout);
    }
  } catch (const std::exception& error) {
    log::detail(cat("could not release: ", error.what()));
  }
}

std::optional<RunResult> LockSession::begin(const std::function<void()>& prepare) {
  RunResult result;
  try {
    const auto refusal = acquire(prepare);
    m_waited = time_since(m_arrived);
    if (!refusal) {
      m_is_held = true;
      prepare();
      log::detail(cat("acquired ", quote(m_plan.claims.front().key), " after ",
                      rounded_duration(m_waited), ", token ", holds().front().grant.token));
      m_front.detach();
      if (now() < first_to_end(holds()).terminate_at(m_plan.rules.grace)) {
        return std::nullopt;
      }
      result = {{.outcome = Outcome::lost}, "the lease ran out before the job could start"};
    } else {
      result = refuse(*refusal);
    }
  } catch (const Interrupted&) {
    result = RunResult::interruption(m_front.interruption());
  } catch (const Error& error) {
    result = RunResult::failure(error);
  }
  result.facts.waited = time_since(m_arrived);
  return result;
}

std::optional<Refusal> LockSession::acquire(const std::function<void()>& prepare) {
  const WaitListener listener = m_plan.listen_to_wait(m_arrived);
  const auto on_wait = [&](const Claim& claim, const Busy& busy) {
    prepare();
    return listener(claim, busy);
  };
  return m_locks.acquire({m_plan.wait ? m_arrived + *m_plan.wait : k_never, &m_front, on_wait});
}

RunResult LockSession::refuse(const Refusal& refusal) const {
  if (!refusal.busy) {
    log::detail(cat("skipped: a run of ", quote(refusal.key), " succeeded within --dedupe"));
    return {{.outcome = Outcome::deduplicated}};
  }
  const std::string reason = describe_busy(refusal.key, *refusal.busy);
  const bool skips = m_plan.still_busy == StillBusy::skip;
  if (skips && is_stale(*refusal.busy, m_plan.stale_after)) {
    return {{.outcome = Outcome::busy}, reason + ", which is past --stale-after"};
  }
  if (!skips && m_plan.fallback.empty()) {
    return {{.outcome = Outcome::busy}, reason};
  }
  log::detail(cat(m_plan.fallback.empty() ? "skipped: " : "falling back: ", reason));
  return {{.outcome = m_plan.fallback.empty() ? Outcome::skipped : Outcome::fallback}};
}

Strings LockSession::variables() const {
  Strings variables{cat(k_ancestry_variable, "=", ancestry_for_job(m_plan.claims.front()))};
  size_t number = 0;
  for (const Hold& hold : holds()) {
    const std::string suffix = ++number == 1 ? "=" : cat("_", number, "=");
    variables.push_back(cat("DLOCK_KEY", suffix, hold.claim.key));
    variables.push_back(cat("DLOCK_TOKEN", suffix, hold.grant.token));
    if (hold.grant.slot) {
      variables.push_back(cat("DLOCK_SLOT", suffix, *hold.grant.slot));
    }
  }
  // Those of a run around this one would be taken for further names of ours.
  while (os::environment_variable(cat("DLOCK_KEY_", ++number))) {
    for (const char* const name : {"DLOCK_KEY_", "DLOCK_TOKEN_", "DLOCK_SLOT_"}) {
      variables.push_back(cat(name, number));
    }
  }
  return variables;
}

RunResult LockSession::judge(int wait_status, const LeaseMonitor& monitor) const {
  return {{.outcome = ending_of(monitor.cause(), wait_status),
           .wait_status = wait_status,
           .waited = m_waited,
           .ran = time_since(m_arrived) - m_waited,
           .token = m_is_held ? std::optional(holds().front().grant.token) : std::nullopt},
          monitor.explanation()};
}

RunResult LockSession::end(RunResult result, LeaseMonitor& monitor, bool tree_killed) {
  m_is_held = false;
  const Instant expiry = monitor.finish();
  Outcome& outcome = result.facts.outcome;
  const bool finished =
      outcome == Outcome::ran || outcome == Outcome::failed || outcome == Outcome::ended;
  const ReleaseReport report{outcome, shell_status(result.facts.wait_status.value_or(0)), m_waited,
                             tree_killed};
  const std::string key = quote(m_plan.claims.front().key);
  const Instant job_end = now();
  try {
    // Past the expiry there is little left to release.
    const Duration patience = std::min(m_plan.timeout, std::max<Duration>(time_until(expiry), 1s));
    const bool held = m_locks.release(report, patience);
    // A lease that ran out during a slow release still covered the job.
    if (!held && finished && (now() < expiry || job_end >= expiry)) {
      outcome = Outcome::lost;
      result.message = cat("lock ", key, " was lost before the job ended");
    }
    log::detail(cat("released ", key));
  } catch (const Error& error) {
    result.facts.release_failed = true;
    if (finished && job_end >= expiry) {
      outcome = Outcome::lost;
    }
    if (result.message.empty()) {
      result.message =
          cat("could not release ", key, ", which ends with its lease: ", error.what());
    }
  }
  return result;
}

} // namespace dlock
