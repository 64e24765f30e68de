#pragma once

#include "supervise/front_link.hpp"
#include "supervise/tree/process_tree.hpp"

namespace dlock {

// The guardian's work for `dlock run`: acquire, start the command, watch it, release.
RunResult guard_command(Plan& plan, FrontLink& front, ProcessTree& fronts_tree);

} // namespace dlock
