#pragma once

#include "supervise/block.hpp"
#include "supervise/plan.hpp"

// The process that the caller started. It forks the guardian to do the work, relays signals to it,
// and returns its result. If either of the two dies, the other stops the job and releases the lock.
// Call these before any thread exists.
namespace dlock {

RunResult run_command(Plan& plan);

// Returns Outcome::acquired once the locks are held for the shell.
RunResult begin_block(Plan& plan, Block::Kind kind, const os::Process& shell);

// The same for a fixed lease, which leaves no process and stops nothing.
RunResult begin_unguarded(Plan& plan);

// Throws unless a job of that many locks could be found and stopped here.
void require_means_to_stop(size_t locks);

} // namespace dlock
