#pragma once

#include "supervise/block.hpp"
#include "supervise/link.hpp"
#include "supervise/release_socket.hpp"

namespace dlock {

// Does for a guardian that has died what it would have done: kills the tree, then releases. `told`
// is what it had said of the job: nothing if that had not started. `how` it died may be empty.
RunResult stand_in_for_guardian(Plan& plan, ProcessTree* tree, const std::optional<RunResult>& told,
                                const std::string& how = "");

// For a front that returns while the guardian stays: each forks a process that takes over its end
// of the link. Throws if that process could not do so. A block's deputy also serves `dlock
// release`.
void leave_deputy(Plan& plan, Link& guardian, ProcessTree& leftovers, const RunResult& told);
void leave_deputy(Plan& plan, Link& guardian, Block& block, ReleaseSocket& socket);

// A shell that was spared learns why its job was stopped when it comes to release.
void tell_shell(const Block& block, ReleaseSocket& socket, const RunResult& result);

} // namespace dlock
