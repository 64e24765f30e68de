#pragma once

#include "supervise/block.hpp"
#include "supervise/front_link.hpp"
#include "supervise/release_socket.hpp"

namespace dlock {

// The guardian's work for `acquire` and `locked`. The front gets Outcome::acquired as soon as the
// locks are held; the last result goes to its deputy, and from there to `release`.
RunResult guard_block(Plan& plan, FrontLink& front, Block& block, ReleaseSocket& socket);

// The same for a fixed lease that no process stands behind.
RunResult acquire_unguarded(Plan& plan, FrontLink& front);

} // namespace dlock
