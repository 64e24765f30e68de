#include "backend/queue/admission.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace dlock::queue {

namespace {

const HoldRecord* parent_of(const Claimant& who, const std::vector<HoldRecord>& holds) {
  for (auto owner = who.ancestors.rbegin(); owner != who.ancestors.rend(); ++owner) {
    for (const HoldRecord& hold : holds) {
      if (hold.who.owner == *owner && !hold.finished) {
        return &hold;
      }
    }
  }
  return nullptr;
}

// Inside one grant, only the claimant's own ancestors and fellow readers are no obstacle.
std::vector<const HoldRecord*> siblings_in_the_way(const Claimant& who, const HoldRecord& parent,
                                                   const std::vector<HoldRecord>& holds) {
  std::vector<const HoldRecord*> siblings;
  for (const HoldRecord& hold : holds) {
    if (hold.root == parent.root && !std::ranges::contains(who.ancestors, hold.who.owner) &&
        !(hold.who.reads() && who.reads())) {
      siblings.push_back(&hold);
    }
  }
  return siblings;
}

} // namespace

Obstacles obstacles_for(const Ticket& ticket, int64_t permits, const Queue& queue) {
  const Claimant& who = ticket.who;
  Obstacles obstacles{.parent = parent_of(who, queue.holds)};
  if (obstacles.parent != nullptr) {
    obstacles.holds = siblings_in_the_way(who, *obstacles.parent, queue.holds);
    return obstacles;
  }
  std::set<std::string_view> grants;
  for (const HoldRecord& hold : queue.holds) {
    if (!(hold.shared && who.reads())) {
      obstacles.holds.push_back(&hold);
      grants.insert(hold.root);
    }
  }
  size_t ahead = 0;
  bool is_behind_stranger = false; // another program, which takes the whole lock
  for (const Ticket* other : queue.waiting) {
    if (other->position >= ticket.position) {
      break;
    }
    if (other->who.owner != who.owner && !(other->who.reads() && who.reads()) &&
        parent_of(other->who, queue.holds) == nullptr) {
      obstacles.predecessor = other;
      ++ahead;
      is_behind_stranger = is_behind_stranger || !is_owner(other->who.owner);
    }
  }
  return std::cmp_less(grants.size() + ahead, permits) && !is_behind_stranger ? Obstacles()
                                                                              : obstacles;
}

const Ticket* waiter_before(const Ticket& ticket, const Queue& queue) {
  const auto found =
      std::find_if(queue.waiting.rbegin(), queue.waiting.rend(), [&](const Ticket* other) {
        return other->position < ticket.position && parent_of(other->who, queue.holds) == nullptr;
      });
  return found != queue.waiting.rend() ? *found : nullptr;
}

Strings next_in_line(int64_t permits, const Queue& queue) {
  Strings owners;
  bool line_is_open = true;
  for (const Ticket* ticket : queue.waiting) {
    const bool is_nested = parent_of(ticket->who, queue.holds) != nullptr;
    if (!is_nested && !line_is_open) {
      continue;
    }
    const bool blocked = obstacles_for(*ticket, permits, queue).any();
    // The first to wait for a permit must learn that it is the first, and watch every holder.
    if (!blocked || (!is_nested && ticket->who.type == "semaphore")) {
      owners.push_back(ticket->who.owner);
    }
    line_is_open = line_is_open && (is_nested || !blocked);
  }
  return owners;
}

} // namespace dlock::queue
