#include "supervise/lock_session.hpp"

#include "base/log.hpp"
#include "lock/watchdog.hpp"

#include <utility>

namespace dlock {

namespace {

std::string describe_busy(const std::string& key, const Busy& busy) {
  if (busy.newer) {
    return cat("lock ", quote(key),
               " goes to a newer run, which has superseded this one: ", identify(*busy.newer),
               user_and_note(*busy.newer));
  }
  return cat("lock ", quote(key), " is ", describe(busy));
}

std::string describe_pool(const Refusal& refusal, const Busy& first) {
  constexpr size_t k_others_named = 3;
  Strings members{describe_busy(refusal.key, first)};
  for (const Refusal& other :
       std::span(refusal.others).first(std::min(refusal.others.size(), k_others_named))) {
    members.push_back(describe_busy(other.key, other.busy.value_or(Busy())));
  }
  return cat("all ", refusal.others.size() + 1, " locks of the pool are busy",
             refusal.is_stale ? " past --stale-after: " : ": ", join(members, "; "),
             refusal.others.size() > k_others_named ? "; dlock list shows the others" : "");
}

} // namespace

LockSession::LockSession(Plan& plan, FrontLink& front)
    : m_plan(plan), m_front(front), m_locks(*plan.backend, plan.claims, plan.timeout, plan.need) {}

LockSession::~LockSession() {
  try {
    if (m_is_held) {
      m_locks.release({.outcome = Outcome::cancelled}, m_plan.timeout);
    }
  } catch (const std::exception& error) {
    log::detail(cat("could not release: ", error.what()));
  }
}

std::optional<RunResult> LockSession::acquire(const std::function<void()>& before_detaching) {
  RunResult result;
  try {
    const Instant until = m_plan.wait ? m_arrived + *m_plan.wait : k_never;
    // A run that is suspended right after its grant has to ask again.
    for (Instant limit = until;; limit = std::max(until, now())) {
      m_is_held = false;
      if (const auto refusal = m_locks.acquire({limit, &m_front, m_plan.listen_to_wait(m_arrived),
                                                m_plan.first_contact, m_plan.stale_after})) {
        m_waited = time_since(m_arrived);
        result = refuse(*refusal);
        break;
      }
      if (prepare_to_start(before_detaching)) {
        m_plan.claims = taken_claims(m_plan.claims, this->result(Outcome::acquired));
        return std::nullopt;
      }
    }
  } catch (const Interrupted&) {
    result = RunResult::interruption(m_front.interruption());
  } catch (const Error& error) {
    result = RunResult::failure(error);
    const bool has_waited =
        m_plan.has_asked_to_wait || m_plan.first_contact == 0ms || m_locks.has_reached_store();
    result.message += error.fault() == Fault::unavailable && !has_waited
                          ? ", or give --wait for a store that starts late"
                          : "";
  }
  result.waited = time_since(m_arrived);
  return result;
}

bool LockSession::prepare_to_start(const std::function<void()>& before_detaching) {
  m_is_held = true;
  m_waited = time_since(m_arrived);
  const std::vector<Hold> held = holds();
  log::detail(cat("acquired ", quote(held.front().claim.key), " after ", rounded_duration(m_waited),
                  ", token ", held.front().grant.token));
  before_detaching();
  m_front.detach();
  return now() < first_to_end(held).value_or(Lease()).terminate_at(m_plan.rules.grace);
}

RunResult LockSession::refuse(const Refusal& refusal) const {
  const auto& tick = m_plan.claims.front().tick;
  if (!refusal.busy) {
    log::detail(cat("skipped: a run of ", quote(refusal.key),
                    tick ? cat(" has had the tick ", tick->text, ", or a later one")
                         : " succeeded within --dedupe"));
    return {Outcome::deduplicated};
  }
  if (const auto& holder = refusal.busy->holder; !refusal.is_stale && tick &&
                                                 refusal.busy->has_own_tick && holder &&
                                                 holder->tick == tick->time) {
    log::detail("skipped: the next tick has come, and " +
                describe_busy(refusal.key, *refusal.busy));
    return {Outcome::skipped};
  }
  // Unlike a job, a helper that was left running may never end, so it is never skipped in silence.
  const Busy& busy = *refusal.busy;
  const bool is_left_over = busy.holder && !busy.holder->leftovers.empty();
  const std::string reason =
      !refusal.others.empty() ? describe_pool(refusal, busy)
                              : cat(describe_busy(refusal.key, busy),
                                    refusal.is_stale ? ", which is past --stale-after" : "",
                                    is_left_over  ? "; end that, or use dlock release --force, and "
                                                    "give such a job --leftovers release or kill"
                                    : busy.freeze ? "; dlock thaw ends the freeze"
                                                  : "");
  const bool skips = m_plan.still_busy == StillBusy::skip;
  const bool falls_back = !m_plan.fallback.empty() && !busy.newer;
  if (skips ? refusal.is_stale : !falls_back) {
    return {Outcome::busy, reason};
  }
  (is_left_over ? log::warning
                : log::detail)(cat(falls_back ? "falling back: " : "skipped: ", reason));
  return {falls_back ? Outcome::fallback : Outcome::skipped};
}

RunResult LockSession::result(Outcome outcome) const {
  RunResult result{.outcome = outcome, .waited = m_waited};
  if (outcome != Outcome::acquired) {
    result.ran = time_since(m_arrived) - m_waited;
  }
  for (const Hold& hold : holds()) {
    result.grants.push_back(hold.grant);
    result.member = m_plan.need == Need::any ? hold.claim.key : "";
  }
  return result;
}

RunResult LockSession::release(RunResult result, const ReleaseReport& report, Instant expiry) {
  if (!std::exchange(m_is_held, false)) {
    return result;
  }
  const std::string key = quote(m_plan.claims.front().key);
  const Instant job_end = now();
  try {
    // Past the expiry there is little left to release.
    const Duration left = std::max<Duration>(time_until(expiry), 1s);
    // A success that the store misses would have another run repeat the job.
    const bool must_arrive =
        report.outcome == Outcome::ran && m_plan.claims.front().leaves_success_mark();
    const Duration patience =
        std::min(must_arrive ? std::max<Duration>(m_plan.timeout, 1min) : m_plan.timeout, left);
    const bool held = m_locks.release(report, patience);
    // A lease that ran out during a slow release still covered the job.
    if (!held && is_finished(result.outcome) && (now() < expiry || job_end >= expiry)) {
      result.outcome = Outcome::lost;
      result.message =
          cat("lock ", key,
              " was lost before the job ended; if it was revoked, dlock history says by whom");
    } else if (!held && must_arrive && !report.is_recorded && result.message.empty()) {
      result.message = cat("the lease on ", key,
                           " ended before the success was stored, so another "
                           "run may repeat the job; choose a longer --lease");
    }
    log::detail(cat("released ", key));
  } catch (const Error& error) {
    result.release_failed = true;
    if (is_finished(result.outcome) && job_end >= expiry) {
      result.outcome = Outcome::lost;
    }
    if (result.message.empty()) {
      result.message =
          cat("could not release ", key, ", which ends with its lease: ", error.what());
    }
  }
  return result;
}

} // namespace dlock
