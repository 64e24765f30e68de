#pragma once

#include "lock/lock_set.hpp"
#include "os/process_tree.hpp"
#include "supervise/front_link.hpp"
#include "supervise/plan.hpp"

namespace dlock {

// A stretch of a shell script that runs under a lock.
struct Block {
  enum class Kind {
    script,   // until `release`, or the shell's end
    function, // the shell only waits for a child, which is the job
    unguarded // a fixed lease, and no process
  };

  Kind kind = Kind::script;
  std::optional<os::Process> shell;
  // What to print once the locks are held, given the job's NAME=VALUE variables.
  std::function<std::string(const Strings& variables)> announce;
};

// The guardian's work for `acquire` and `locked`. The front gets Outcome::acquired as soon as the
// locks are held; the final result goes to `release`.
RunResult guard_block(Plan& plan, FrontLink& front, Block& block);

} // namespace dlock
