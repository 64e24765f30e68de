#include "supervise/tenure.hpp"

#include "base/log.hpp"
#include "os/host.hpp"
#include "supervise/waiting_line.hpp"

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

Ending ending_of(Cause cause, int wait_status) {
  switch (cause) {
  case Cause::lock_lost:
  case Cause::lease_ending:
    return Ending::lost;
  case Cause::max_runtime:
    return Ending::timed_out;
  case Cause::front_died:
    return Ending::killed;
  case Cause::none:
    break;
  }
  return wait_status == 0 ? Ending::ran : Ending::failed;
}

} // namespace

Tenure::Tenure(Plan& plan, FrontLink& front)
    : m_plan(plan), m_front(front), m_locks(*plan.backend, plan.claims, plan.timeout) {}

Tenure::~Tenure() {
  try {
    if (m_unused) {
      m_locks.release({.ending = Ending::cancelled}, m_plan.timeout);
    }
  } catch (const std::exception& error) {
    log::detail(cat("could not release: ", error.what()));
  }
}

std::optional<Verdict> Tenure::begin(const std::function<void()>& prepare) {
  Verdict verdict;
  try {
    const auto refusal = acquire(prepare);
    m_waited = time_since(m_arrived);
    if (!refusal) {
      m_unused = true;
      prepare();
      log::detail(cat("acquired ", quote(m_plan.claims.front().key), " after ",
                      rounded_duration(m_waited), ", token ", holds().front().grant.token));
      m_front.detach();
      if (now() < first_to_end(holds()).terminate_at(m_plan.rules.grace)) {
        return std::nullopt;
      }
      verdict = {{.ending = Ending::lost}, "the lease ran out before the job could start"};
    } else {
      verdict = refuse(*refusal);
    }
  } catch (const Interrupted&) {
    verdict = Verdict::interruption(m_front.interruption());
  } catch (const Error& error) {
    verdict = Verdict::failure(error);
  }
  verdict.facts.waited = time_since(m_arrived);
  return verdict;
}

std::optional<Refusal> Tenure::acquire(const std::function<void()>& prepare) {
  WaitingLine line(m_plan.shows_waiting, m_arrived);
  const auto on_wait = [&](const Claim& claim, const Busy& busy) {
    prepare();
    return line.show(claim, busy);
  };
  return m_locks.acquire({m_plan.wait ? m_arrived + *m_plan.wait : k_never, &m_front, on_wait});
}

Verdict Tenure::refuse(const Refusal& refusal) const {
  if (!refusal.busy) {
    log::detail(cat("skipped: a run of ", quote(refusal.key), " succeeded within --dedupe"));
    return {{.ending = Ending::deduplicated}};
  }
  const std::string reason = describe_busy(refusal.key, *refusal.busy);
  const bool skips = m_plan.still_busy == StillBusy::skip;
  if (skips && is_stale(*refusal.busy, m_plan.stale_after)) {
    return {{.ending = Ending::busy}, reason + ", which is past --stale-after"};
  }
  if (!skips && m_plan.fallback.empty()) {
    return {{.ending = Ending::busy}, reason};
  }
  log::detail(cat(m_plan.fallback.empty() ? "skipped: " : "falling back: ", reason));
  return {{.ending = m_plan.fallback.empty() ? Ending::skipped : Ending::fallback}};
}

Strings Tenure::variables() const {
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

Verdict Tenure::judge(int wait_status, const Vigil& vigil) const {
  return {{.ending = ending_of(vigil.cause(), wait_status),
           .wait_status = wait_status,
           .waited = m_waited,
           .ran = time_since(m_arrived) - m_waited,
           .token = m_unused ? std::optional(holds().front().grant.token) : std::nullopt},
          vigil.explanation()};
}

Verdict Tenure::end(Verdict verdict, Vigil& vigil, bool tree_killed) {
  m_unused = false;
  const Instant expiry = vigil.finish();
  Ending& ending = verdict.facts.ending;
  const bool finished =
      ending == Ending::ran || ending == Ending::failed || ending == Ending::ended;
  const Outcome outcome{ending, shell_status(verdict.facts.wait_status.value_or(0)), m_waited,
                        tree_killed};
  const std::string key = quote(m_plan.claims.front().key);
  const Instant job_end = now();
  try {
    // Past the expiry there is little left to release.
    const Duration patience = std::min(m_plan.timeout, std::max<Duration>(time_until(expiry), 1s));
    const bool held = m_locks.release(outcome, patience);
    // A lease that ran out during a slow release still covered the job.
    if (!held && finished && (now() < expiry || job_end >= expiry)) {
      ending = Ending::lost;
      verdict.message = cat("lock ", key, " was lost before the job ended");
    }
    log::detail(cat("released ", key));
  } catch (const Error& error) {
    verdict.facts.release_failed = true;
    if (finished && job_end >= expiry) {
      ending = Ending::lost;
    }
    if (verdict.message.empty()) {
      verdict.message =
          cat("could not release ", key, ", which ends with its lease: ", error.what());
    }
  }
  return verdict;
}

} // namespace dlock
