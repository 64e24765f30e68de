#pragma once

#include "lock/backend.hpp"
#include "lock/strategy.hpp"
#include "supervise/policy.hpp"
#include "supervise/verdict.hpp"

namespace dlock {

// Everything that one run needs, checked and ready.
struct Plan {
  std::unique_ptr<Backend> backend; // not yet connected, so either process can use its copy
  Duration timeout{};               // how long the store may fail to answer
  std::vector<Claim> claims;

  std::optional<Duration> wait; // none: without limit
  StillBusy still_busy = StillBusy::fail;
  std::optional<Duration> stale_after;
  bool shows_waiting = false;

  Strings command;
  Strings fallback;
  Rules rules;

  // Called once for every run, by the front if it is still alive.
  std::function<void(const Verdict&)> record;
};

} // namespace dlock
