#pragma once

#include "backend/queue/lock_view.hpp"

namespace dlock::queue {

// The changes that can be made to one name. Pure: it contacts nothing.
class LockRules : public LockView {
public:
  // Holds whose tickets have died are ended here.
  LockRules(std::string key, Snapshot snapshot);

  // These three are stored with the next change. A grant that lapsed before its job could start is
  // no run.
  void forget_lapsed_grant(const Claim& claim);
  void become_newest(const Claim& claim);
  void displace_holders(const Claim& claim);

  // Each of these edits the rules, and returns the change that makes the store agree.
  Change grant(const Claim& claim, const Ticket& ticket, const HoldRecord* parent);
  std::optional<Change> wait();
  Change give_up(const Claim& claim, int64_t Counters::* reason);
  Change skip(const Claim& claim);
  Change release(const Claim& claim, const ReleaseReport& report);
  Change begin_anew(const Claim& claim); // for a repeated grant, whose job has not started yet
  Change annotate(const Claim& claim);
  Change record(const Claim& claim, const ReleaseReport& report);
  Change revoke(const std::string& owner, const Revocation& revocation);
  Change freeze(const FreezeOrder& order);
  Change thaw();

private:
  void tell_to_stop(HoldRecord& hold, const Revocation& revocation);
  void take_result(HoldRecord& hold, const Claim& claim, const ReleaseReport& report);
  void remember(HoldRecord& hold, Outcome outcome, std::optional<int64_t> status, Duration waited);
  Counters* counters(Duration history);
  void remove_ticket(const std::string& owner);
  bool removes_one_of_the_next() const;
  Change finish(bool record_changed, int64_t permits);

  bool m_is_edited = false;
  bool m_has_found_loss = false;
};

} // namespace dlock::queue
