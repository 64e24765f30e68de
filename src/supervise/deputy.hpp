#pragma once

#include "supervise/front_link.hpp"
#include "supervise/plan.hpp"
#include "supervise/script_tree.hpp"

namespace dlock {

// Once `dlock acquire` has returned there is no front, so this process does what a front would if
// the guardian is killed: it stops the script, then releases.
class Deputy {
public:
  // Forks. Call it before the backend has connected.
  Deputy(Plan& plan, FrontLink& front, ScriptTree& tree);
  Deputy(const Deputy&) = delete;
  Deputy& operator=(const Deputy&) = delete;
  ~Deputy();

  // From now on, the script relies on the lock.
  void arm();

private:
  os::Fd m_socket;
  pid_t m_pid = 0;
};

} // namespace dlock
