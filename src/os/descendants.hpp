#pragma once

#include "os/process.hpp"

#include <functional>

namespace dlock::os {

// Goes through the live descendants, parents first. `enter` says whether to take in a process and
// its own descendants. `visit` may kill it, since its children have been listed by then.
// A walk can miss a process that is being born or adopted.
using ProcessFilter = std::function<bool(const Process&)>;
using ProcessVisit = std::function<void(const Process&)>;
void walk_descendants(const Process& root, const ProcessFilter& enter, const ProcessVisit& visit);

// The same, from the root itself on.
void walk_tree(const Process& root, const ProcessFilter& enter, const ProcessVisit& visit);

} // namespace dlock::os
