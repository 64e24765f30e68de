#pragma once

#include "backend/queue/admission.hpp"
#include "backend/queue/tick_rules.hpp"

namespace dlock::queue {

// One name as a snapshot shows it, and as LockRules has changed it since. Pure: it contacts
// nothing.
class LockView {
public:
  const Snapshot& snapshot() const { return m_snapshot; }
  StoreTime time() const { return m_time; }

  const Ticket* ticket_of(const std::string& owner) const;
  // Its running hold, if it has one.
  HoldRecord* hold_of(const std::string& owner);
  HoldStatus status_of(const std::string& owner);
  // Whether the history has its result, or is full of others, which have crowded that out.
  bool shows_release_of(const HoldRecord& hold) const;

  // These two throw if the claim can never be granted as things stand.
  void require_fit(const Claim& claim);
  Obstacles obstacles(const Claim& claim, const Ticket& ticket) const;
  bool is_past_its_tick(const Claim& claim) { return ticks(claim).is_over(); }
  // Of a success that --dedupe remembers.
  bool is_repeat(const Claim& claim) const;
  std::optional<Party> newer_than(const Claim& claim) const;
  // The tickets to watch, and how long the first of the obstacles can last unattended.
  std::pair<std::vector<Ticket>, Duration> what_to_await(const Obstacles& obstacles,
                                                         bool any_will_do) const;
  // Those that nothing keeps from entering.
  Strings waiters_in_turn() const;
  Busy describe_busy(const Claim& claim, const Ticket& ticket, const Obstacles& obstacles);
  LockState describe() const;
  bool is_obsolete() const;

protected:
  LockView(std::string key, Snapshot snapshot);

  const Ticket* ticket_of(const HoldRecord& hold) const;
  TickRules ticks(const Claim& claim) { return {m_record.tick_mark, claim, m_time}; }
  Queue queue() const;
  std::vector<Party> holders() const;
  // In permits; 0 for a lock, and for a name that is free.
  int64_t size() const { return m_record.holds.empty() ? 0 : m_record.holds.front().permits; }
  std::string latest_dedupe_key() const;

  std::string m_key;
  Snapshot m_snapshot;
  StoreTime m_time;
  Record m_record;
  Change m_change;
};

} // namespace dlock::queue
