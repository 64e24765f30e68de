#pragma once

#include "supervise/front_link.hpp"
#include "supervise/plan.hpp"

#include <span>

namespace dlock {

using GuardianWork = std::function<RunResult(Plan&, FrontLink&)>;

// Forks the guardian to do `work`, relays signals to it and returns its result. If the guardian
// dies, stops the job and releases the lock in its place. `argv` is what main received.
// Call it before any thread exists.
RunResult run_front(Plan& plan, std::span<char*> argv, const GuardianWork& work);

// For a process whose copy of the backend has never connected, once the job is gone.
void release_for_dead_guardian(Plan& plan);

} // namespace dlock
