#pragma once

#include "os/clock.hpp"

#include <functional>
#include <vector>

namespace dlock {

// A schedule as a store keeps it.
struct ScheduleText {
  std::string expression;
  std::string zone;
  std::string zone_rule; // which tells zones apart, whatever they are called

  const std::string& zone_label() const { return zone.empty() ? zone_rule : zone; }
};

// The tick of a schedule that a run belongs to.
struct Tick {
  WallTime time;
  std::string text; // the same, for the job
  WallTime next;
  std::string next_text;
  Instant ends;        // when the next one comes
  Duration kept_for{}; // by the store
  int attempts = 1;
  ScheduleText schedule;
  // Whether the zone with that rule gives this tick and the next too. Empty if the zone was chosen,
  // and so replaces the one on record.
  std::function<bool(const std::string& zone_rule)> is_same_in;
};

// What a store knows of a name's schedule and its latest tick.
struct TickMark {
  ScheduleText schedule;
  WallTime time;     // the latest tick
  WallTime closed;   // no run starts for this earlier tick, or one before it
  WallTime expected; // the first after the last success
  // Ticks before that had no success: from the first of each pair, until before the second.
  std::vector<std::pair<WallTime, WallTime>> gaps;
  WallTime kept_until;
  int64_t starts = 0;
  std::string owner; // of the last start, until it has a result
  std::string host;
  std::string outcome;

  bool has_succeeded() const { return outcome == "ran" || outcome == "deduplicated"; }
};

} // namespace dlock
