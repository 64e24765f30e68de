#include "supervise/leftover_policy.hpp"

#include <sys/wait.h>

namespace dlock {

namespace {

using Action = Order::Action;

// A daemon calls setsid only a little after its parent has exited, and the front tells of a signal
// only a little after the command has died of it.
constexpr Duration k_time_to_settle = 200ms;

} // namespace

Order LeftoverPolicy::decide(const JobEnd& end, bool holds_lock, Instant time) {
  const int signal = WIFSIGNALED(end.wait_status) ? WTERMSIG(end.wait_status) : 0;
  if (end.frees_lock) {
    return {Action::let_go};
  }
  m_settled_at = std::min(m_settled_at, time + k_time_to_settle);
  if (m_rules.leftovers == Leftovers::wait) {
    return end.was_asked || signal != 0 ? stop(Scope::everything, time) : Order{Action::await};
  }
  // KILL may have hit the whole group, and the front's death may be yet to show.
  const Scope scope = m_rules.leftovers == Leftovers::kill || signal == SIGKILL ? Scope::everything
                                                                                : Scope::attached;
  if (signal != 0 && signal != SIGKILL && !end.was_asked && time < m_settled_at) {
    return {Action::await, scope, m_settled_at};
  }
  // A shell that dies of a signal leaves its foreground program running.
  if (scope == Scope::everything || end.was_asked || signal != 0) {
    return stop(scope, time);
  }
  if (m_rules.leftovers == Leftovers::release || !holds_lock) {
    return {Action::let_go};
  }
  return time < m_settled_at ? Order{Action::await, scope, m_settled_at}
                             : Order{Action::hold, scope};
}

Order LeftoverPolicy::stop(Scope scope, Instant time) {
  m_kill_at = std::min(m_kill_at, time + m_rules.grace);
  return time < m_kill_at ? Order{Action::terminate, scope, m_kill_at} : Order{Action::kill, scope};
}

} // namespace dlock
