#pragma once

#include "supervise/block.hpp"
#include "supervise/link.hpp"
#include "supervise/release_socket.hpp"

namespace dlock {

inline constexpr const char* k_so_job_was_stopped = ", so the job was stopped";

// Does for a guardian that has died what it would have done: kills the tree, then releases.
// `how` ends the sentence that says so.
RunResult stand_in_for_guardian(Plan& plan, ProcessTree* tree, const std::string& how);

// For a front that returns while the guardian stays: each forks a process that takes over its end
// of the link. A block's deputy also serves `dlock release`.
void leave_deputy(Plan& plan, Link& guardian, ProcessTree& leftovers);
void leave_deputy(Plan& plan, Link& guardian, Block& block, ReleaseSocket& socket);

} // namespace dlock
