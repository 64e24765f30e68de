#pragma once

#include "lock/lock_set.hpp"
#include "lock/strategy.hpp"
#include "supervise/run_result.hpp"
#include "supervise/stop_policy.hpp"

namespace dlock {

// Everything that one run needs, checked and ready.
struct Plan {
  std::unique_ptr<Backend> backend; // not yet connected, so each process can use its copy
  Duration timeout{};               // how long the store may fail to answer
  std::vector<Claim> claims;
  Need need = Need::all;
  std::string prefix; // of their keys

  std::optional<Duration> wait; // none: without limit
  Duration first_contact{};     // how long a store that has not answered yet may be down
  bool has_asked_to_wait = false;
  StillBusy still_busy = StillBusy::fail;
  std::optional<Duration> stale_after;
  // Makes what tells the user of a wait, for as long as it lasts.
  std::function<WaitListener(Instant arrived)> listen_to_wait;

  Strings command;
  Strings fallback;
  Rules rules;

  std::function<void(const RunResult&)> report; // called once for every run, or empty
  std::span<char*> argv;                        // as main received it
};

// All of them, unless the result says which one of a pool was taken.
std::vector<Claim> taken_claims(std::vector<Claim> claims, const RunResult& result);

// NAME=VALUE for the job; a bare NAME is to be unset.
Strings job_variables(const Plan& plan, const RunResult& acquired);

} // namespace dlock
