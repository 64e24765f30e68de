#pragma once

#include "supervise/tree/process_tree.hpp"

namespace dlock {

// Repeated looks at processes that are waited for. Most ends show as events, so it backs off.
class Backoff {
public:
  Instant next_look(const Census& census) const;

  // For processes that are being killed: says so, once, if they do not die.
  void complain_if_overdue(const Census& census);

private:
  Instant m_since = now();
  Instant m_killed_at = k_never;
  bool m_has_complained = false;
};

// For when there is no watch loop any more. Returns once the tree is gone.
void kill_and_wait(ProcessTree& tree);

} // namespace dlock
