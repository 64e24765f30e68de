#include "supervise/leftover_policy.hpp"

#include <sys/wait.h>

namespace dlock {

namespace {

using Action = Order::Action;

// A daemon calls setsid only a little after its parent has exited.
constexpr Duration k_time_to_detach = 200ms;

} // namespace

Order LeftoverPolicy::decide(const JobEnd& end, bool holds_lock, Instant time) {
  const int signal = WIFSIGNALED(end.wait_status) ? WTERMSIG(end.wait_status) : 0;
  if (end.frees_lock) {
    return {Action::let_go};
  }
  // KILL may have hit the whole group, and the front's death may be yet to show.
  if (m_rules.leftovers == Leftovers::kill || signal == SIGKILL) {
    return stop(Scope::everything, time);
  }
  // A shell that dies of a signal leaves its foreground program running.
  if (end.was_asked || signal != 0) {
    return stop(Scope::attached, time);
  }
  if (m_rules.leftovers == Leftovers::release || !holds_lock) {
    return {Action::let_go};
  }
  m_hold_from = std::min(m_hold_from, time + k_time_to_detach);
  return time < m_hold_from ? Order{Action::await, Scope::attached, m_hold_from}
                            : Order{Action::hold, Scope::attached};
}

Order LeftoverPolicy::stop(Scope scope, Instant time) {
  m_kill_at = std::min(m_kill_at, time + m_rules.grace);
  return time < m_kill_at ? Order{Action::terminate, scope, m_kill_at} : Order{Action::kill, scope};
}

} // namespace dlock
