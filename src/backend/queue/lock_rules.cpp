#include "backend/queue/lock_rules.hpp"

#include "base/error.hpp"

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
    : m_key(std::move(key)), m_snapshot(std::move(snapshot)),
      m_time(std::chrono::floor<Duration>(m_snapshot.time)),
      m_record(Record::decode(m_snapshot.record)) {
  if (m_record.history_until <= m_time) {
    m_record.counters = {};
    m_record.runs.clear();
  }
  // A tick that is too far ahead was claimed while the store's own clock was wrong.
  if (const auto& mark = m_record.tick_mark;
      mark && (mark->kept_until <= m_time || mark->time > m_time + k_furthest_tick)) {
    m_record.tick_mark.reset();
  }
  for (HoldRecord& hold : m_record.holds) {
    const Ticket* const ticket = ticket_of(hold);
    hold.unguarded = hold.unguarded || (ticket != nullptr && ticket->is_unguarded);
    if (!hold.finished && ticket == nullptr) {
      remember(hold, Outcome::lost, std::nullopt, 0ms);
      hold.finished = true;
    }
  }
  std::erase_if(m_record.holds, [this](const HoldRecord& hold) {
    return hold.finished && hold.kept_until <= m_time;
  });
}

const Ticket* LockRules::ticket_of(const std::string& owner) const {
  const auto found = std::ranges::find_if(m_snapshot.tickets,
                                          [&](const Ticket& t) { return t.who.owner == owner; });
  return found != m_snapshot.tickets.end() ? &*found : nullptr;
}

// By position too: a ticket that its owner took out again, after the first died, revives no hold.
const Ticket* LockRules::ticket_of(const HoldRecord& hold) const {
  const std::vector<Ticket>& tickets = m_snapshot.tickets;
  for (auto ticket = std::ranges::lower_bound(tickets, hold.position, {}, &Ticket::position);
       ticket != tickets.end() && ticket->position == hold.position; ++ticket) {
    if (ticket->who.owner == hold.who.owner) {
      return &*ticket;
    }
  }
  return nullptr;
}

HoldRecord* LockRules::hold_of(const std::string& owner) {
  const auto found = std::ranges::find_if(
      m_record.holds, [&](const HoldRecord& h) { return h.who.owner == owner && !h.finished; });
  return found != m_record.holds.end() ? &*found : nullptr;
}

HoldStatus LockRules::status_of(const std::string& owner) {
  const HoldRecord* const hold = hold_of(owner);
  if (hold == nullptr || !hold->revoked) {
    return {hold == nullptr ? Standing::lost : Standing::held};
  }
  // The run around a revoked one stops both in good order, by its own settings.
  const auto stops_it = [&](const std::string& ancestor) {
    const HoldRecord* const outer = hold_of(ancestor);
    return outer != nullptr && outer->revoked && outer->who.host == hold->who.host;
  };
  return !hold->revocation.skips_grace && std::ranges::any_of(hold->who.ancestors, stops_it)
             ? HoldStatus{Standing::held}
             : HoldStatus{Standing::revoked, hold->revocation};
}

Queue LockRules::queue() const {
  std::set<std::string_view> holding;
  for (const HoldRecord& hold : m_record.holds) {
    holding.insert(hold.finished ? "" : std::string_view(hold.who.owner));
  }
  Queue queue{m_record.holds};
  for (const Ticket& ticket : m_snapshot.tickets) {
    if (!holding.contains(ticket.who.owner) &&
        std::ranges::count(m_change.removed, ticket.who.owner) == 0) {
      queue.waiting.push_back(&ticket);
    }
  }
  return queue;
}

void LockRules::require_fit(const Claim& claim) {
  if (!m_record.holds.empty() && m_record.holds.front().permits != claim.permits) {
    const int64_t size = m_record.holds.front().permits;
    throw wrong_size(claim, size > 0 ? std::optional(size) : std::nullopt);
  }
  ticks(claim).require_agreement();
}

Obstacles LockRules::obstacles(const Claim& claim, const Ticket& ticket) const {
  Obstacles found = obstacles_for(ticket, claim.permits, queue());
  if (found.parent != nullptr && found.parent->who.reads() && !ticket.who.reads()) {
    throw write_inside_read(claim);
  }
  return found;
}

bool LockRules::is_deduplicated(const Claim& claim) {
  return ticks(claim).is_over() || (claim.dedupe > 0ms && m_record.dedupe_until > m_time);
}

std::pair<std::vector<Ticket>, Duration> LockRules::what_to_await(const Obstacles& obstacles,
                                                                  bool any_will_do) const {
  std::vector<Ticket> watched;
  Duration shortest = k_longest_duration;
  if (obstacles.predecessor != nullptr) {
    return {{*obstacles.predecessor}, shortest};
  }
  for (const HoldRecord* hold : obstacles.holds) {
    const Ticket* const ticket = hold->finished ? nullptr : ticket_of(*hold);
    shortest = std::min(shortest, ticket != nullptr ? ticket->left.value_or(shortest)
                                                    : hold->kept_until - m_time);
    if (ticket != nullptr && (any_will_do || watched.empty())) {
      watched.push_back(*ticket);
    }
  }
  return {watched, shortest};
}

std::vector<Party> LockRules::holders() const {
  std::vector<Party> parties;
  for (const HoldRecord& hold : m_record.holds) {
    Party& party = parties.emplace_back(hold.who.as_party());
    party.lease_left = hold.finished ? hold.kept_until - m_time : ticket_of(hold)->left;
    party.token = hold.token;
    party.slot = hold.slot;
    party.note = hold.note;
    party.finished = hold.finished;
    party.revoked = hold.revoked;
    party.unguarded = hold.unguarded;
    party.is_one_of_several = hold.is_one_of_several;
    party.tick = hold.tick;
  }
  // Another program's lock belongs to whoever is first.
  if (!m_snapshot.tickets.empty() && !is_owner(m_snapshot.tickets.front().who.owner)) {
    parties.push_back(m_snapshot.tickets.front().who.as_party());
  }
  return parties;
}

Busy LockRules::describe_busy(const Claim& claim, const Ticket& ticket,
                              const Obstacles& obstacles) {
  std::vector<Party> parties = holders();
  if (obstacles.parent != nullptr) {
    parties = {obstacles.holds.front()->who.as_party()};
  }
  const auto waiting = queue().waiting;
  return {m_time, parties.empty() ? std::nullopt : std::optional(parties.front()),
          std::ssize(parties), std::ranges::find(waiting, &ticket) - waiting.begin() + 1,
          ticks(claim).has_started()};
}

LockState LockRules::describe() const {
  LockState state{.key = m_key,
                  .time = m_time,
                  .holders = holders(),
                  .history = m_record.history(),
                  .counters = m_record.counters,
                  .tick_mark = m_record.tick_mark};
  for (const Ticket* ticket : queue().waiting) {
    if (is_owner(ticket->who.owner) || ticket != m_snapshot.tickets.data()) {
      state.waiters.push_back(ticket->who.as_party());
    }
  }
  if (!m_record.holds.empty() && m_record.holds.front().permits > 0) {
    state.permits = m_record.holds.front().permits;
  }
  if (m_record.dedupe_until > m_time) {
    state.dedupe_left = m_record.dedupe_until - m_time;
  }
  return state;
}

bool LockRules::is_obsolete() const {
  return m_snapshot.tickets.empty() && m_record.holds.empty() && !m_record.permanent &&
         std::max({m_record.needed_until, m_record.dedupe_until,
                   Record::decode(m_snapshot.record).history_until}) <= m_time;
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

Change LockRules::grant(const Claim& claim, const Ticket& ticket, const HoldRecord* parent) {
  HoldRecord hold{.who = Claimant::of(claim, m_time),
                  .position = parent != nullptr ? parent->position : ticket.position,
                  .permits = claim.permits,
                  .kept_until = m_time + claim.min_hold,
                  .history = claim.history,
                  .unguarded = !claim.has_process,
                  .is_one_of_several = claim.is_one_of_several,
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
  m_record.permanent = m_record.permanent || claim.type.keeps_counter;
  m_record.needed_until = std::max(m_record.needed_until, m_time + claim.lease);
  if (Counters* const tally = counters(claim.history)) {
    ++tally->acquired;
  }
  m_change.promotion = {&claim, &ticket, hold.position};
  m_change.durable = !claim.has_process || claim.tick;
  m_record.holds.push_back(std::move(hold));
  Change change = finish(true, claim.permits);
  // The release that let this claim in has woken every reader that it let in.
  change.woken.resize(claim.permits > 0 ? change.woken.size() : 0);
  return change;
}

Change LockRules::give_up(const Claim& claim, int64_t Counters::*reason) {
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
    }
    return finish(false, claim.permits);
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
  hold->note.clear();
  hold->kept_until = report.used_its_turn() ? hold->kept_until : m_time;
  const int64_t permits = hold->permits;
  const std::string host = hold->who.host;
  std::erase_if(m_record.holds, [&](const HoldRecord& other) {
    // Runs nested in a job that was killed cannot release for themselves.
    const bool died_with_job = report.tree_killed && !other.finished && other.who.host == host &&
                               std::ranges::count(other.who.ancestors, claim.owner) > 0;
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
  hold_of(claim.owner)->note = claim.note;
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
  Strings revoked;
  for (const Party& holder : holders()) {
    HoldRecord* const hold = hold_of(holder.owner);
    if (!is_meant(holder.owner) || holder.finished) {
      continue;
    }
    if (hold == nullptr) {
      remove_ticket(holder.owner);
    } else if (hold->unguarded) {
      remove_ticket(holder.owner);
      remember(*hold, Outcome::lost, std::nullopt, 0ms);
      hold->finished = true;
    } else {
      hold->revoked = true;
      hold->revocation = {revocation.by, revocation.note,
                          revocation.skips_grace || hold->revocation.skips_grace};
      hold->kept_until = m_time;
      revoked.push_back(holder.owner);
    }
  }
  const int64_t permits = m_record.holds.empty() ? 0 : m_record.holds.front().permits;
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
  Change change = finish(m_snapshot.version != 0, permits);
  change.woken.insert(change.woken.end(), revoked.begin(), revoked.end());
  return change;
}

void LockRules::take_result(HoldRecord& hold, const Claim& claim, const ReleaseReport& report) {
  const Outcome outcome =
      hold.revoked && is_finished(report.outcome) ? Outcome::lost : report.outcome;
  if (outcome == Outcome::ran && claim.dedupe > 0ms && !hold.recorded) {
    m_record.dedupe_until = m_time + claim.dedupe;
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
                    std::string(name_of(outcome)), status, hold.token, hold.tick},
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

Change LockRules::finish(bool record_changed, int64_t permits) {
  if (record_changed || m_is_edited) {
    // Which keeps 0.1, too, from clearing the record out.
    m_record.needed_until =
        std::max(m_record.needed_until, m_record.tick_mark.value_or(TickMark()).kept_until);
    m_change.record = m_record.encode();
  }
  m_change.woken = next_in_line(permits, queue());
  return m_change;
}

} // namespace dlock::queue
