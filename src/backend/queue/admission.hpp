#pragma once

#include "backend/queue/storage.hpp"

// Who is admitted: first come, first served, with readers sharing and nested runs entering.
namespace dlock::queue {

struct Queue {
  const std::vector<HoldRecord>& holds;
  std::vector<const Ticket*> waiting; // in order; another program's holder counts as its head
};

struct Obstacles {
  const HoldRecord* parent = nullptr; // the innermost run around the claimant that holds the lock
  std::vector<const HoldRecord*> holds;
  const Ticket* predecessor = nullptr; // the nearest waiter ahead that must go first
  bool is_frozen = false;

  bool any() const { return !holds.empty() || predecessor != nullptr || is_frozen; }
};

// `permits` is 0 for a lock.
Obstacles obstacles_for(const Ticket& ticket, int64_t permits, const Queue& queue);

// The nearest waiter ahead, whatever it waits for; a nested one has had its turn.
const Ticket* waiter_before(const Ticket& ticket, const Queue& queue);

// The owners that should try again: those that can enter now, and the next in line for a permit.
Strings next_in_line(int64_t permits, const Queue& queue);

} // namespace dlock::queue
