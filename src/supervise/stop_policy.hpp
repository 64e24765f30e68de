#pragma once

#include "lock/lease.hpp"

#include <csignal>
#include <optional>

namespace dlock {

enum class OnLost { kill, term, carry_on };
enum class Leftovers { hold, wait, kill, release };

struct Rules {
  Duration grace = 5s;
  OnLost on_lost = OnLost::kill;
  Leftovers leftovers = Leftovers::hold;
  std::optional<Duration> max_runtime;
  bool renews = true;
  int stop_signal = SIGTERM;
};

enum class Force { none, terminate, kill };

enum class Scope {
  everything,
  attached, // still in the caller's session; the others are daemons
};

// Why a job is not left to finish. Where several apply, the later one here is reported.
enum class Cause { none, max_runtime, front_died, lease_ending, lock_lost, revoked };

// Decides when a job must be stopped, and how hard. Pure: it is told the time and does nothing.
class StopPolicy {
public:
  // A job that holds no lock has no lease.
  StopPolicy(const Rules& rules, Instant started, std::optional<Lease> lease);

  // The first to end, of the holds that are left.
  void renewed(const std::optional<Lease>& lease) { m_lease = lease; }

  // Each of these may be told again, and then changes nothing.
  void lock_lost(Instant time);
  void revoked(Instant time, bool skips_grace);
  void front_died(Instant time);

  // The force that is due. It never lessens.
  Force advance(Instant time);

  // When advance() may next give another answer.
  Instant next_change(Instant time) const;

  // When the job must be killed unless there is news.
  Instant kill_deadline() const {
    return std::min(m_kill_at, m_lease ? m_lease->kill_at() : k_never);
  }

  Cause cause() const { return m_cause; }

private:
  void stop(Cause cause, Instant terminate_at, Instant kill_at);

  Rules m_rules;
  std::optional<Lease> m_lease;
  Instant m_runtime_end;
  Instant m_terminate_at = k_never;
  Instant m_kill_at = k_never;
  Cause m_cause = Cause::none;
  bool m_is_lost = false;
  bool m_is_revoked = false;
};

} // namespace dlock
