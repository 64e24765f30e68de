#include "backend/queue/lock_rules.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace dlock::queue {

namespace {

int64_t lowest_free_slot(const std::vector<HoldRecord>& holds) {
  std::set<std::optional<int64_t>> taken;
  for (const HoldRecord& hold : holds) {
    taken.insert(hold.slot);
  }
  int64_t slot = 0;
  while (taken.contains(slot)) {
    ++slot;
  }
  return slot;
}

} // namespace

LockRules::LockRules(std::string key, Snapshot snapshot)
    : LockView(std::move(key), std::move(snapshot)) {
  if (m_record.history_until <= m_time) {
    m_record.counters = {};
    m_record.runs.clear();
  }
  // A tick that is too far ahead was claimed while the store's own clock was wrong.
  if (const auto& mark = m_record.tick_mark;
      mark && (mark->kept_until <= m_time || mark->time > m_time + k_furthest_tick)) {
    m_record.tick_mark.reset();
  }
  if (m_record.freeze && m_record.freeze->ends.value_or(StoreTime::max()) <= m_time) {
    m_record.freeze.reset();
  }
  for (HoldRecord& hold : m_record.holds) {
    const Ticket* const ticket = ticket_of(hold);
    hold.unguarded = hold.unguarded || (ticket != nullptr && ticket->is_unguarded);
    if (!hold.finished && ticket == nullptr) {
      remember(hold, Outcome::lost, std::nullopt, 0ms);
      hold.finished = m_has_found_loss = true;
    }
  }
  std::erase_if(m_record.holds, [this](const HoldRecord& hold) {
    return hold.finished && hold.kept_until <= m_time;
  });
}

void LockRules::forget_lapsed_grant(const Claim& claim) {
  const std::string& owner = claim.owner;
  const auto run = m_record.take_back_run(owner);
  if (run) {
    Counters& tally = m_record.counters;
    --tally.acquired;
    --tally.finished;
    --tally.lost;
    tally.held -= run->held;
  }
  const auto is_own = [&owner](const HoldRecord& hold) { return hold.who.owner == owner; };
  m_is_edited = std::erase_if(m_record.holds, is_own) > 0 || run;
  m_is_edited = ticks(claim).take_back() || m_is_edited;
}

void LockRules::become_newest(const Claim& claim) {
  if (m_record.newest && m_record.newest->owner == claim.owner) {
    return;
  }
  if (m_record.newest) {
    m_change.woken.push_back(m_record.newest->owner);
  }
  m_record.newest = Claimant::of(claim, claim.started);
  m_record.needed_until =
      std::max(m_record.needed_until, m_time + std::max(claim.history, k_newest_kept));
  m_is_edited = true;
}

void LockRules::displace_holders(const Claim& claim) {
  for (HoldRecord& hold : m_record.holds) {
    if (hold.yields && !hold.finished && !hold.revoked && !m_record.freeze) {
      tell_to_stop(hold, displacement_by(claim));
      m_is_edited = true;
    }
  }
}

std::optional<Change> LockRules::wait() {
  m_change.record = m_is_edited ? std::optional(m_record.encode()) : std::nullopt;
  return m_is_edited || m_snapshot.is_unsaved ? std::optional(m_change) : std::nullopt;
}

Change LockRules::grant(const Claim& claim, const Ticket& ticket, const HoldRecord* parent) {
  HoldRecord hold{.who = Claimant::of(claim, m_time),
                  .position = parent != nullptr ? parent->position : ticket.position,
                  .permits = claim.permits,
                  .kept_until = m_time + claim.min_hold,
                  .history = claim.history,
                  .unguarded = !claim.has_process,
                  .is_one_of_several = claim.is_one_of_several,
                  .yields = claim.supersede == Supersede::running && parent == nullptr &&
                            claim.has_process,
                  .tick = claim.tick ? std::optional(claim.tick->time) : std::nullopt};
  ticks(claim).start();
  if (parent != nullptr && !parent->shared) {
    // The same token, so that the job around this one can go on using its own.
    hold.root = parent->root;
    hold.token = parent->token;
    hold.slot = parent->slot;
  } else {
    hold.root = claim.owner;
    hold.shared = hold.who.reads();
    // Tokens follow the clock, so they keep rising when the last one is lost.
    hold.token = m_record.token =
        std::max(m_record.token + 1, m_snapshot.time.time_since_epoch().count());
    hold.slot = claim.permits > 0 ? std::optional(lowest_free_slot(m_record.holds)) : std::nullopt;
  }
  m_record.dedupe_key.clear();
  m_record.permanent = m_record.permanent || claim.type.keeps_counter;
  m_record.needed_until = std::max(m_record.needed_until, m_time + claim.lease);
  if (Counters* const tally = counters(claim.history)) {
    ++tally->acquired;
  }
  m_change.promotion = {&claim, &ticket, hold.position};
  m_change.durable = !claim.has_process || claim.tick;
  m_record.holds.push_back(std::move(hold));
  const size_t told = m_change.woken.size();
  Change change = finish(true, claim.permits);
  // The release that let this claim in has woken every reader that it let in.
  change.woken.resize(claim.permits > 0 ? change.woken.size() : told);
  return change;
}

Change LockRules::give_up(const Claim& claim, int64_t Counters::* reason) {
  Counters* const tally = counters(claim.history);
  if (tally != nullptr) {
    ++(tally->*reason);
  }
  ticks(claim).note_schedule();
  remove_ticket(claim.owner);
  return finish(tally != nullptr || claim.tick, claim.permits);
}

Change LockRules::skip(const Claim& claim) {
  if (TickRules tick = ticks(claim); !tick.is_over()) {
    tick.pass_as_deduplicated();
  }
  return give_up(claim, &Counters::deduplicated);
}

Change LockRules::release(const Claim& claim, const ReleaseReport& report) {
  remove_ticket(claim.owner);
  HoldRecord* const hold = hold_of(claim.owner);
  if (hold == nullptr) {
    if (report.outcome == Outcome::cancelled) {
      forget_lapsed_grant(claim);
    } else {
      m_is_edited = ticks(claim).finish(report.outcome);
      m_change.durable = m_is_edited && report.outcome == Outcome::ran;
    }
    // Until a loss is stored, the time of that run goes on.
    return finish(m_has_found_loss, claim.permits);
  }
  hold->recorded = hold->recorded || report.is_recorded; // 0.1 drops the flag when it rewrites
  if (report.outcome != Outcome::cancelled) {
    take_result(*hold, claim, report);
  } else {
    ticks(claim).take_back();
    if (Counters* const tally = counters(hold->history)) {
      --tally->acquired;
    }
  }
  hold->finished = true;
  hold->leftovers.clear();
  hold->kept_until = report.used_its_turn() ? hold->kept_until : m_time;
  const int64_t permits = hold->permits;
  const std::string host = hold->who.host;
  std::erase_if(m_record.holds, [&](const HoldRecord& other) {
    // Runs nested in a job that was killed cannot release for themselves.
    const bool died_with_job = report.tree_killed && !other.finished && other.who.host == host &&
                               std::ranges::contains(other.who.ancestors, claim.owner);
    if (died_with_job) {
      remove_ticket(other.who.owner);
    }
    return died_with_job || (other.finished && other.kept_until <= m_time);
  });
  return finish(true, permits);
}

Change LockRules::begin_anew(const Claim& claim) {
  HoldRecord& hold = *hold_of(claim.owner);
  hold.who.since = m_time;
  hold.kept_until = m_time + claim.min_hold;
  return {.record = m_record.encode()};
}

Change LockRules::annotate(const Claim& claim) {
  hold_of(claim.owner)->leftovers = claim.leftovers;
  return {.record = m_record.encode()};
}

Change LockRules::record(const Claim& claim, const ReleaseReport& report) {
  take_result(*hold_of(claim.owner), claim, report);
  Change change = annotate(claim);
  change.durable = m_change.durable;
  return change;
}

Change LockRules::revoke(const std::string& owner, const Revocation& revocation) {
  const auto is_meant = [&owner](const std::string& other) {
    return owner.empty() || other == owner;
  };
  for (const Party& holder : holders()) {
    HoldRecord* const hold = hold_of(holder.owner);
    if (!is_meant(holder.owner) || holder.finished) {
      continue;
    }
    if (hold == nullptr) {
      remove_ticket(holder.owner);
    } else if (hold->unguarded) {
      remove_ticket(holder.owner);
      hold->revocation = revocation;
      remember(*hold, Outcome::lost, std::nullopt, 0ms);
      hold->finished = true;
    } else {
      tell_to_stop(*hold, revocation);
    }
  }
  const int64_t permits = size();
  std::erase_if(m_record.holds,
                [&](const HoldRecord& hold) { return hold.finished && is_meant(hold.who.owner); });
  if (owner.empty()) {
    m_record.dedupe_until = {};
    if (revocation.forgets_schedule) {
      m_record.tick_mark.reset();
    } else if (m_record.tick_mark) {
      reopen(*m_record.tick_mark);
    }
  }
  return finish(m_snapshot.version != 0, permits);
}

Change LockRules::freeze(const FreezeOrder& order) {
  const auto ends = order.length ? std::optional(m_time + *order.length) : std::nullopt;
  const auto rank = [](std::optional<StoreTime> end, bool wins_tie) {
    return std::pair(end.value_or(StoreTime::max()), wins_tie);
  };
  if (!m_record.freeze || rank(ends, !order.note.empty()) > rank(m_record.freeze->ends, false)) {
    m_record.freeze = {order.by, order.note, m_time, ends};
  }
  return {.record = m_record.encode(), .durable = true};
}

Change LockRules::thaw() {
  m_change.durable = m_record.freeze.has_value();
  m_record.freeze.reset();
  return finish(m_change.durable, size());
}

void LockRules::tell_to_stop(HoldRecord& hold, const Revocation& revocation) {
  hold.revoked = true;
  hold.revocation = {revocation.by, revocation.note,
                     revocation.skips_grace || hold.revocation.skips_grace};
  hold.kept_until = m_time;
  m_change.woken.push_back(hold.who.owner);
}

void LockRules::take_result(HoldRecord& hold, const Claim& claim, const ReleaseReport& report) {
  const Outcome outcome =
      hold.revoked && is_finished(report.outcome) ? Outcome::lost : report.outcome;
  if (outcome == Outcome::ran && claim.dedupe > 0ms && !hold.recorded) {
    m_record.dedupe_until = m_time + claim.dedupe;
    m_record.dedupe_key = report.was_asked ? "" : claim.dedupe_key;
    m_record.dedupe_token = hold.token;
  } else if (report.outcome != Outcome::ran && !hold.recorded) {
    m_record.dedupe_key.clear();
  }
  ticks(claim).finish(outcome);
  m_change.durable = outcome == Outcome::ran && claim.leaves_success_mark();
  remember(hold, outcome,
           report.outcome == Outcome::ended ? std::nullopt : std::optional(report.exit_status),
           report.waited);
}

// Once for each hold.
void LockRules::remember(HoldRecord& hold, Outcome outcome, std::optional<int64_t> status,
                         Duration waited) {
  Counters* const tally = std::exchange(hold.recorded, true) ? nullptr : counters(hold.history);
  if (tally == nullptr) {
    return;
  }
  const Duration held = std::max(m_time - hold.who.since, 0ms);
  m_record.add_run({hold.who.since, hold.who.host, hold.who.command, waited, held,
                    std::string(name_of(outcome)), status, hold.token, hold.tick, hold.who.user,
                    hold.who.note, hold.revocation},
                   outcome == Outcome::lost && !status ? hold.who.owner : "");
  ++tally->finished;
  tally->waited += waited;
  tally->held += held;
  if (outcome == Outcome::ran) {
    tally->last_success = m_time;
  } else if (outcome != Outcome::ended) {
    ++(outcome == Outcome::lost ? tally->lost : tally->failed);
  }
}

// Null if nothing is to be remembered.
Counters* LockRules::counters(Duration history) {
  if (history == 0ms) {
    return nullptr;
  }
  m_record.history_until = std::max(m_record.history_until, m_time + history);
  return &m_record.counters;
}

void LockRules::remove_ticket(const std::string& owner) {
  m_change.removed.push_back(owner);
}

// A release that is under way may mean to wake that waiter, and must notice that it has left.
bool LockRules::removes_one_of_the_next() const {
  constexpr size_t k_next = 8;
  const std::span tickets(m_snapshot.tickets);
  const size_t holds = m_record.holds.size();
  return m_snapshot.version != 0 && !m_change.removed.empty() && !queue().waiting.empty() &&
         std::ranges::any_of(tickets.first(std::min(holds + k_next, tickets.size())),
                             [this](const Ticket& ticket) {
                               return std::ranges::contains(m_change.removed, ticket.who.owner);
                             });
}

Change LockRules::finish(bool record_changed, int64_t permits) {
  if (record_changed || m_is_edited || removes_one_of_the_next()) {
    // Which keeps 0.1, too, from clearing the record out.
    m_record.needed_until =
        std::max(m_record.needed_until, m_record.tick_mark.value_or(TickMark()).kept_until);
    m_change.record = m_record.encode();
  }
  m_change.woken.append_range(next_in_line(permits, queue()));
  return m_change;
}

} // namespace dlock::queue
