#include "backend/queue/lock_view.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace dlock::queue {

LockView::LockView(std::string key, Snapshot snapshot)
    : m_key(std::move(key)), m_snapshot(std::move(snapshot)),
      m_time(std::chrono::floor<Duration>(m_snapshot.time)),
      m_record(Record::decode(m_snapshot.record)) {}

const Ticket* LockView::ticket_of(const std::string& owner) const {
  const auto found = std::ranges::find_if(m_snapshot.tickets,
                                          [&](const Ticket& t) { return t.who.owner == owner; });
  return found != m_snapshot.tickets.end() ? &*found : nullptr;
}

// By position too: a ticket that its owner took out again, after the first died, revives no hold.
const Ticket* LockView::ticket_of(const HoldRecord& hold) const {
  const std::vector<Ticket>& tickets = m_snapshot.tickets;
  for (auto ticket = std::ranges::lower_bound(tickets, hold.position, {}, &Ticket::position);
       ticket != tickets.end() && ticket->position == hold.position; ++ticket) {
    if (ticket->who.owner == hold.who.owner) {
      return &*ticket;
    }
  }
  return nullptr;
}

HoldRecord* LockView::hold_of(const std::string& owner) {
  const auto found = std::ranges::find_if(
      m_record.holds, [&](const HoldRecord& h) { return h.who.owner == owner && !h.finished; });
  return found != m_record.holds.end() ? &*found : nullptr;
}

HoldStatus LockView::status_of(const std::string& owner) {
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

bool LockView::shows_release_of(const HoldRecord& hold) const {
  const std::vector<PastRun> runs = m_record.history();
  const auto own = std::ranges::find_if(runs, [&hold](const PastRun& run) {
    return run.token == hold.token && run.started == hold.who.since;
  });
  return own != runs.end() ? own->outcome != name_of(Outcome::lost)
                           : runs.size() == k_runs_remembered;
}

Queue LockView::queue() const {
  std::set<std::string_view> holding;
  for (const HoldRecord& hold : m_record.holds) {
    holding.insert(hold.finished ? "" : std::string_view(hold.who.owner));
  }
  Queue queue{m_record.holds};
  for (const Ticket& ticket : m_snapshot.tickets) {
    if (!holding.contains(ticket.who.owner) &&
        !std::ranges::contains(m_change.removed, ticket.who.owner)) {
      queue.waiting.push_back(&ticket);
    }
  }
  return queue;
}

void LockView::require_fit(const Claim& claim) {
  if (!m_record.holds.empty() && size() != claim.permits) {
    throw wrong_size(claim, size() > 0 ? std::optional(size()) : std::nullopt);
  }
  ticks(claim).require_agreement();
}

Obstacles LockView::obstacles(const Claim& claim, const Ticket& ticket) const {
  Obstacles found = obstacles_for(ticket, claim.permits, queue());
  if (found.parent != nullptr && found.parent->who.reads() && !ticket.who.reads()) {
    throw write_inside_read(claim);
  }
  found.is_frozen = m_record.freeze && found.parent == nullptr;
  // A run ahead may have another value, which would then be the latest.
  if (found.parent == nullptr && !claim.dedupe_key.empty() && is_repeat(claim)) {
    found.predecessor = waiter_before(ticket, queue());
  }
  return found;
}

std::string LockView::latest_dedupe_key() const {
  return m_record.dedupe_until > m_time && m_record.dedupe_token == m_record.token
             ? m_record.dedupe_key
             : "";
}

bool LockView::is_repeat(const Claim& claim) const {
  return claim.dedupe > 0ms && m_record.dedupe_until > m_time &&
         (claim.dedupe_key.empty() || claim.dedupe_key == latest_dedupe_key());
}

std::optional<Party> LockView::newer_than(const Claim& claim) const {
  const auto rank = [this](StoreTime started, const std::string& owner) {
    return std::pair(started > m_time + k_clock_doubt ? StoreTime() : started, owner);
  };
  const auto& newest = m_record.newest;
  return newest && rank(newest->since, newest->owner) > rank(claim.started, claim.owner)
             ? std::optional(newest->as_party())
             : std::nullopt;
}

std::pair<std::vector<Ticket>, Duration> LockView::what_to_await(const Obstacles& obstacles,
                                                                 bool any_will_do) const {
  std::vector<Ticket> watched;
  Duration shortest = k_longest_duration;
  if (obstacles.is_frozen && m_record.freeze && m_record.freeze->ends) {
    shortest = *m_record.freeze->ends - m_time;
  }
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

Strings LockView::waiters_in_turn() const {
  const Queue line = queue();
  Strings owners = next_in_line(size(), line);
  std::erase_if(owners, [&](const std::string& owner) {
    const Obstacles found = obstacles_for(*ticket_of(owner), size(), line);
    return found.any() || (m_record.freeze && found.parent == nullptr);
  });
  return owners;
}

std::vector<Party> LockView::holders() const {
  std::vector<Party> parties;
  for (const HoldRecord& hold : m_record.holds) {
    Party& party = parties.emplace_back(hold.who.as_party());
    party.lease_left = hold.finished ? hold.kept_until - m_time : ticket_of(hold)->left;
    party.token = hold.token;
    party.slot = hold.slot;
    party.leftovers = hold.leftovers;
    party.finished = hold.finished;
    party.revoked = hold.revoked;
    party.revocation = hold.revocation;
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

Busy LockView::describe_busy(const Claim& claim, const Ticket& ticket, const Obstacles& obstacles) {
  std::vector<Party> parties = holders();
  if (obstacles.parent != nullptr) {
    parties = {obstacles.holds.front()->who.as_party()};
  }
  const auto waiting = queue().waiting;
  return {m_time,
          parties.empty() ? std::nullopt : std::optional(parties.front()),
          std::ssize(parties),
          std::ranges::find(waiting, &ticket) - waiting.begin() + 1,
          ticks(claim).has_started(),
          obstacles.is_frozen ? m_record.freeze : std::nullopt};
}

LockState LockView::describe() const {
  LockState state{.key = m_key,
                  .time = m_time,
                  .holders = holders(),
                  .dedupe_key = latest_dedupe_key(),
                  .history = m_record.history(),
                  .counters = m_record.counters,
                  .tick_mark = m_record.tick_mark,
                  .freeze = m_record.freeze};
  for (const Ticket* ticket : queue().waiting) {
    if (is_owner(ticket->who.owner) || ticket != m_snapshot.tickets.data()) {
      state.waiters.push_back(ticket->who.as_party());
    }
  }
  if (size() > 0) {
    state.permits = size();
  }
  if (m_record.dedupe_until > m_time) {
    state.dedupe_left = m_record.dedupe_until - m_time;
  }
  return state;
}

bool LockView::is_obsolete() const {
  return m_snapshot.tickets.empty() && m_record.holds.empty() && !m_record.permanent &&
         !m_record.freeze &&
         std::max({m_record.needed_until, m_record.dedupe_until,
                   Record::decode(m_snapshot.record).history_until}) <= m_time;
}

} // namespace dlock::queue
