#pragma once

#include "lock/outcome.hpp"
#include "supervise/stop_policy.hpp"

namespace dlock {

// How the command, or the block, came to its end.
struct JobEnd {
  Outcome outcome = Outcome::ran;
  int wait_status = 0;
  int exec_error = 0;
  bool was_asked = false;  // by a signal that dlock got
  bool frees_lock = false; // its caller has said so, whatever still runs

  static JobEnd with_status(int wait_status) {
    return {wait_status == 0 ? Outcome::ran : Outcome::failed, wait_status};
  }
};

// What is to be done with the processes of a job.
struct Order {
  enum class Action {
    let_run,
    let_go, // release the lock now
    await,  // keep the lock and the caller, mostly in case they are about to end or to detach
    hold,   // keep the lock for them, but not the caller
    terminate,
    kill,
  };

  Action action = Action::let_run;
  Scope scope = Scope::everything;
  Instant until = k_never; // when another is due

  bool operator==(const Order&) const = default;
};

// Decides about the processes that outlive a job. Pure: it is told the time and does nothing.
class LeftoverPolicy {
public:
  explicit LeftoverPolicy(const Rules& rules) : m_rules(rules) {}

  Order decide(const JobEnd& end, bool holds_lock, Instant time);

private:
  Order stop(Scope scope, Instant time);

  Rules m_rules;
  Instant m_settled_at = k_never;
  Instant m_kill_at = k_never;
};

} // namespace dlock
