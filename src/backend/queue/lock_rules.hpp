#pragma once

#include "backend/queue/admission.hpp"
#include "backend/queue/tick_rules.hpp"

namespace dlock::queue {

// One name as a snapshot shows it, and the changes that can be made to it. Pure: it contacts
// nothing.
class LockRules {
public:
  // Holds whose tickets have died are ended here.
  LockRules(std::string key, Snapshot snapshot);

  const Snapshot& snapshot() const { return m_snapshot; }
  StoreTime time() const { return m_time; }

  const Ticket* ticket_of(const std::string& owner) const;
  // Its running hold, if it has one.
  HoldRecord* hold_of(const std::string& owner);
  HoldStatus status_of(const std::string& owner);

  // These two throw if the claim can never be granted as things stand.
  void require_fit(const Claim& claim);
  Obstacles obstacles(const Claim& claim, const Ticket& ticket) const;
  bool is_deduplicated(const Claim& claim);
  // The tickets to watch, and how long the first of the obstacles can last unattended.
  std::pair<std::vector<Ticket>, Duration> what_to_await(const Obstacles& obstacles,
                                                         bool any_will_do) const;
  Busy describe_busy(const Claim& claim, const Ticket& ticket, const Obstacles& obstacles);
  LockState describe() const;
  bool is_obsolete() const;

  // A grant that lapsed before its job could start is no run. It is stored with the next change.
  void forget_lapsed_grant(const Claim& claim);

  // Each of these edits the rules, and returns the change that makes the store agree.
  Change grant(const Claim& claim, const Ticket& ticket, const HoldRecord* parent);
  Change give_up(const Claim& claim, int64_t Counters::*reason);
  Change skip(const Claim& claim);
  Change release(const Claim& claim, const ReleaseReport& report);
  Change begin_anew(const Claim& claim); // for a repeated grant, whose job has not started yet
  Change annotate(const Claim& claim);
  Change record(const Claim& claim, const ReleaseReport& report);
  Change revoke(const std::string& owner, const Revocation& revocation);

private:
  const Ticket* ticket_of(const HoldRecord& hold) const;
  TickRules ticks(const Claim& claim) { return {m_record.tick_mark, claim, m_time}; }
  Queue queue() const;
  std::vector<Party> holders() const;
  void take_result(HoldRecord& hold, const Claim& claim, const ReleaseReport& report);
  void remember(HoldRecord& hold, Outcome outcome, std::optional<int64_t> status, Duration waited);
  Counters* counters(Duration history);
  void remove_ticket(const std::string& owner);
  Change finish(bool record_changed, int64_t permits);

  std::string m_key;
  Snapshot m_snapshot;
  StoreTime m_time;
  Record m_record;
  Change m_change;
  bool m_is_edited = false;
};

} // namespace dlock::queue
