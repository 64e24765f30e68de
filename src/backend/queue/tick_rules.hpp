#pragma once

#include "lock/backend.hpp"

namespace dlock::queue {

// What one claim may do with a name's tick mark, which it edits in place. For a claim without a
// tick, or inside the run that has the tick, it does nothing.
class TickRules {
public:
  TickRules(std::optional<TickMark>& mark, const Claim& claim, StoreTime time);

  // Throws if the host's clock or zone cannot be trusted.
  void require_agreement() const;
  bool is_over() const;
  bool has_started() const;

  // With every final answer, so that a schedule counts from its first run.
  void note_schedule();
  void start();
  void pass_as_deduplicated();

  // These two apply to the last start only, and return whether that is the claim's.
  bool take_back();
  bool finish(Outcome outcome);

private:
  bool sets_zone() const;
  TickMark* own_start();

  std::optional<TickMark>& m_mark;
  const Claim& m_claim;
  const Tick* m_tick;
  StoreTime m_time;
};

// Lets the last tick run again, but keeps the schedule.
void reopen(TickMark& mark);

} // namespace dlock::queue
